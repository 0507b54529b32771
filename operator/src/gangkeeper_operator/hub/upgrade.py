"""The HTTP request with which a WebSocket begins, and the answer to it."""

import logging
from http import HTTPStatus

from websockets.http11 import Request, Response
from websockets.server import ServerProtocol
from websockets.streams import StreamReader

_MAX_LINES = 64
_END = b"\r\n\r\n"
# It only makes answers, and is silent, or a stranger could fill the log.
_server = ServerProtocol(logger=logging.Logger("websockets", logging.CRITICAL + 1))


def read(data: bytes | bytearray) -> Request | None:
    """None if it has not all come. ValueError if it is no request, or anything follows it."""
    end = data.find(_END)
    if end < 0:
        return None
    if end + len(_END) < len(data) or data.count(b"\n") > _MAX_LINES:
        raise ValueError("more than a request")
    stream = StreamReader()
    stream.feed_data(data)
    try:
        next(Request.parse(stream.read_line))
    except StopIteration as parsed:
        request: Request = parsed.value
        return request
    except Exception as error:  # Which it raises differs between the library's versions.
        raise ValueError("not a request") from error
    raise ValueError("not a request")


def accept(request: Request) -> Response:
    """A refusal, if it does not ask for a WebSocket properly."""
    return _server.accept(request)


def refuse(status: HTTPStatus, why: str) -> Response:
    return _server.reject(status, why)
