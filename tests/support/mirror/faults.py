"""HTTP response faults for `Mirror.inject_fault`."""

import io
import socket
import struct
import threading

from portal.demo.server import Response


class Fault:
    # The number of body bytes after which `interrupt_body` is called.
    after_bytes = None

    def on_request(self, request):
        pass

    def modify_reply(self, reply):
        return reply

    def interrupt_body(self, connection):
        """Return whether to send the remainder of the body."""
        return True

    def release(self):
        pass


class Status(Fault):
    def __init__(self, status, retry_after=None):
        self.status, self.retry_after = status, retry_after

    def modify_reply(self, reply):
        reply.body.close()
        reply = Response.from_bytes(
            b"<!DOCTYPE html>\n<html><body>Something went wrong.</body></html>", "text/html", self.status
        )
        if self.retry_after is not None:
            reply.headers["Retry-After"] = str(self.retry_after)
        return reply


class ErrorPage(Status):
    def __init__(self):
        super().__init__(200)


class Headers(Fault):
    """Overrides response headers. A value of None removes the header."""

    def __init__(self, headers):
        self.headers = headers

    def modify_reply(self, reply):
        merged = reply.headers | self.headers
        reply.headers = {name: value for name, value in merged.items() if value is not None}
        return reply


class XGzip(Headers):
    def __init__(self):
        super().__init__({"Content-Encoding": "x-gzip"})


class UnknownLength(Fault):
    """The response has no Content-Length, and ends when the connection closes."""

    def modify_reply(self, reply):
        reply.headers |= {"Content-Length": None, "Connection": "close"}
        return reply


class RangeIgnored(Fault):
    def on_request(self, request):
        del request.headers["Range"]


class FlippedByte(Fault):
    """Flips one bit at `offset` (default: the middle). The size and the published checksum are unchanged."""

    def __init__(self, offset=None):
        self.offset = offset

    def modify_reply(self, reply):
        with reply.body:
            content = bytearray(reply.body.read())
        content[len(content) // 2 if self.offset is None else self.offset] ^= 1
        reply.body = io.BytesIO(content)
        return reply


class ShortBody(Fault):
    def __init__(self, after_bytes=0):
        self.after_bytes = after_bytes

    def interrupt_body(self, connection):
        return False


class Reset(ShortBody):
    def interrupt_body(self, connection):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        socket.close(connection.detach())
        return False


class Stall(Fault):
    """Stops sending after `after_bytes`, until `release` is called or the mirror stops."""

    def __init__(self, after_bytes=0):
        self.after_bytes = after_bytes
        self._reached, self._released = threading.Event(), threading.Event()

    def interrupt_body(self, connection):
        self._reached.set()
        self._released.wait()
        return True

    def wait_until_stalled(self, timeout=60):
        assert self._reached.wait(timeout), f"No download reached the stall within {timeout} s."

    def release(self):
        self._released.set()


class Hook(Fault):
    """Calls `callback` before the response is created."""

    def __init__(self, callback):
        self.callback = callback

    def on_request(self, request):
        self.callback()
