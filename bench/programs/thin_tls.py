"""A TLS 1.3 client (RFC 8446) that keeps nothing secret and checks nothing. For load only.

The server does all its usual work. OpenSSL's client takes twice as long over a handshake as its
server, and would be what a benchmark on one machine measured.
"""

import asyncio
import hashlib
import hmac

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

CHANGE_CIPHER, HANDSHAKE, DATA, FINISHED = b"\x14", b"\x16", b"\x17", b"\x14"
VERSION, ZEROS, TAG_BYTES = b"\3\3", bytes(48), 16


def sized(width, data):
    return len(data).to_bytes(width) + data


def client_hello():
    # With a private key of 1, the shared secret is the server's own x coordinate.
    key = ec.derive_private_key(1, ec.SECP256R1()).public_key()
    point = key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
    p256, ecdsa_sha256, aes256_sha384, tls13 = b"\0\x17", b"\4\3", b"\x13\2", b"\3\4"
    extensions = {
        10: sized(2, p256),
        13: sized(2, ecdsa_sha256),
        43: sized(1, tls13),
        51: sized(2, p256 + sized(2, point)),
    }
    listed = b"".join(number.to_bytes(2) + sized(2, each) for number, each in extensions.items())
    body = VERSION + bytes(32) + sized(1, bytes(32)) + sized(2, aes256_sha384) + sized(1, b"\0")
    return b"\1" + sized(3, body + sized(2, listed))


def mac(key, data):
    return hmac.digest(key, data, "sha384")


def expand(secret, label, context=b"", length=48):
    about = length.to_bytes(2) + sized(1, b"tls13 " + label) + sized(1, context)
    return mac(secret, about + b"\1")[:length]


def next_secret(secret, material):
    return mac(expand(secret, b"derived", hashlib.sha384().digest()), material)


HELLO, EARLY_SECRET = client_hello(), mac(ZEROS, ZEROS)


class Direction:
    def __init__(self, secret):
        self.cipher = AESGCM(expand(secret, b"key", length=32))
        self.iv, self.count = int.from_bytes(expand(secret, b"iv", length=12)), -1

    def nonce(self):
        self.count += 1
        return (self.iv ^ self.count).to_bytes(12)

    def seal(self, kind, data):
        header = DATA + VERSION + (len(data) + 1 + TAG_BYTES).to_bytes(2)
        return header + self.cipher.encrypt(self.nonce(), data + kind, header)


class Client(asyncio.Protocol):
    """Subclasses have `first_words()` and `received(data)`."""

    def connection_made(self, transport):
        self.transport, self._records = transport, b""
        self._transcript = hashlib.sha384(HELLO)
        transport.write(HANDSHAKE + VERSION + sized(2, HELLO))

    def write(self, data):
        if not self.transport.is_closing():
            self.transport.write(self._up.seal(DATA, data))

    def data_received(self, data):
        data = self._records + data
        while len(data) >= (end := 5 + int.from_bytes(data[3:5])):
            header, body, data = data[:5], data[5:end], data[end:]
            if header[:1] == HANDSHAKE:
                self._agree(body)
            elif header[:1] == DATA:
                plain = self._down.cipher.decrypt(self._down.nonce(), body, header)
                if plain[-1:] == DATA:
                    self.received(plain[:-1])
                elif plain[-1:] == HANDSHAKE:
                    self._transcript.update(plain[:-1])
                    if plain[:1] == FINISHED:
                        self._finish()
        self._records = data

    def _agree(self, server_hello):
        self._transcript.update(server_hello)
        self._secret = next_secret(EARLY_SECRET, server_hello[-64:-32])
        self._own_secret = self._change_keys(self._secret, b"hs")

    def _finish(self):
        proof = mac(expand(self._own_secret, b"finished"), self._transcript.digest())
        flight = CHANGE_CIPHER + VERSION + sized(2, b"\1")
        flight += self._up.seal(HANDSHAKE, FINISHED + sized(3, proof))
        self._change_keys(next_secret(self._secret, ZEROS), b"ap")
        self.transport.write(flight + self._up.seal(DATA, self.first_words()))

    def _change_keys(self, secret, stage):
        so_far = self._transcript.digest()
        own, theirs = (expand(secret, b"%s %s traffic" % (s, stage), so_far) for s in (b"c", b"s"))
        self._up, self._down = Direction(own), Direction(theirs)
        return own
