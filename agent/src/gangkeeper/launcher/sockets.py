"""Counts the TCP traffic of given processes, for a pod whose interfaces are the whole node's."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
from collections.abc import Iterable, Iterator

# From linux/netlink.h, sock_diag.h, inet_diag.h and tcp.h.
_NETLINK_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST, _INFO = 4, 20, 0x301, 2
_ESTABLISHED = 1 << 1
_HEADER = struct.Struct("IHHII")
_INODE_OFFSET, _MESSAGE_BYTES, _COUNTERS_OFFSET = 68, 72, 120


def traffic(pids: Iterable[int]) -> dict[int, int]:
    """Bytes sent and received so far, by the inode of each socket that the processes hold."""
    inodes = {inode for pid in pids for inode in _socket_inodes(pid)}
    counts: dict[int, int] = {}
    for family in (socket.AF_INET, socket.AF_INET6) if inodes else ():
        with contextlib.suppress(OSError, struct.error):
            for message in _dump(family):
                (inode,) = struct.unpack_from("I", message, _INODE_OFFSET)
                if inode in inodes:
                    counts[inode] = _bytes_moved(message)
    return counts


def _socket_inodes(pid: int) -> Iterator[int]:
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
        for descriptor in descriptors:
            with contextlib.suppress(OSError):
                target = os.readlink(descriptor.path)
                if target.startswith("socket:["):
                    yield int(target[8:-1])


def _dump(family: int) -> Iterator[bytes]:
    request = struct.pack("BBBxI48x", family, socket.IPPROTO_TCP, 1 << (_INFO - 1), _ESTABLISHED)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(1)
        header = _HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP_REQUEST, 0, 0)
        kernel.send(header + request)
        while True:
            data, offset = kernel.recv(65536), 0
            while offset < len(data):
                length, kind = _HEADER.unpack_from(data, offset)[:2]
                if kind != _BY_FAMILY:
                    return  # The end, or an error.
                yield data[offset + _HEADER.size : offset + length]
                offset += _aligned(length)


def _bytes_moved(message: bytes) -> int:
    offset = _MESSAGE_BYTES
    while offset < len(message):
        length, kind = struct.unpack_from("HH", message, offset)
        if kind == _INFO:
            return int(sum(struct.unpack_from("QQ", message, offset + 4 + _COUNTERS_OFFSET)))
        offset += _aligned(max(4, length))
    return 0


def _aligned(length: int) -> int:
    return (length + 3) & ~3
