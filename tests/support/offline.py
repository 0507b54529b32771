"""Runs its arguments with only loopback, since JAX and torch_xla look for a cloud's metadata."""

import fcntl
import os
import socket
import struct
import sys

PREFIX = ["unshare", "--map-root-user", "--net", sys.executable, __file__]
_SET_FLAGS, _UP = 0x8914, 1

if __name__ == "__main__":
    fcntl.ioctl(socket.socket(), _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    os.execvp(sys.argv[1], sys.argv[1:])
