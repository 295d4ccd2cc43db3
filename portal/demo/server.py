"""An HTTP server for a `Layout` directory that emulates NCBI's site, S3 or GCS."""

import io
import os
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socket import socket
from typing import BinaryIO, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from portal.demo.buckets import Bucket

PATH_PREFIXES = {"archives": "/blast/db/", "s3": "/blast-db/", "gcs": "/blast-db/"}
GCS_LISTING_PATH = "/storage/v1/b/blast-db/o"


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message

    @property
    def name(self) -> str:
        """The requested file name, or `listing`."""
        is_listing = self.path.rstrip("/") == "/blast-db" or self.path == GCS_LISTING_PATH
        return "listing" if is_listing else self.path.rpartition("/")[2]


@dataclass
class Response:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: BinaryIO = field(default_factory=io.BytesIO)
    offset: int = 0
    length: int = 0

    @classmethod
    def from_bytes(cls, content: bytes, content_type: str, status: int = 200) -> Self:
        return cls(status, {"Content-Type": content_type}, io.BytesIO(content), length=len(content))


class Server:
    """Use it as a context manager, or call `start` and `stop`."""

    def __init__(self, root: Path, kind: str = "archives", port: int = 0, host: str = "127.0.0.1") -> None:
        self.root, self.kind = root, kind
        self.bucket = Bucket(root)
        self._http_server = _HttpServer((host, port), _RequestHandler)
        self._http_server.mirror_server = self
        self.url = f"http://{host}:{self._http_server.server_port}{PATH_PREFIXES[kind]}"

    def start(self) -> Self:
        threading.Thread(target=self._http_server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def stop(self) -> None:
        self._http_server.shutdown()
        self._http_server.server_close()

    __enter__ = start

    def __exit__(self, *error: object) -> None:
        self.stop()

    def handle_request(self, request: Request, handler: BaseHTTPRequestHandler) -> None:
        response = self.build_response(request)
        with response.body:
            send_headers(response, handler)
            if request.method == "GET":
                send_body(response, handler.connection, 0, response.length)

    def build_response(self, request: Request) -> Response:
        if request.name == "listing":
            return self._build_listing_response(request)
        parts = request.path.removeprefix(PATH_PREFIXES[self.kind]).split("/")
        if request.path.startswith(PATH_PREFIXES[self.kind]) and all(re.match(r"\w", part) for part in parts):
            with suppress(OSError, ValueError):
                return self._build_file_response(self.root.joinpath(*parts), request)
        return Response.from_bytes(b"<html><body>Not found</body></html>", "text/html", 404)

    def _build_listing_response(self, request: Request) -> Response:
        try:
            if request.path == GCS_LISTING_PATH:
                return Response.from_bytes(self.bucket.render_gcs_page(request.query), "application/json")
            return Response.from_bytes(self.bucket.render_s3_page(request.query), "application/xml")
        except ValueError:
            return Response.from_bytes(b"The token is not valid.", "text/plain", 400)

    def _build_file_response(self, file: Path, request: Request) -> Response:
        body = file.open("rb")
        file_stat = os.fstat(body.fileno())
        response = Response(200, self._build_file_headers(file, file_stat), body, length=file_stat.st_size)
        range_match = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))
        if request.headers.get("If-Match", response.headers["ETag"]) != response.headers["ETag"]:
            response.status, response.length = 412, 0
        elif self.kind == "s3" and request.query.get("partNumber") == "1":
            _apply_range(response, 0, self.bucket.part_bytes)
        elif range_match:
            _apply_range(response, int(range_match[1]), int(range_match[2] or file_stat.st_size) + 1)
        return response

    def _build_file_headers(self, file: Path, file_stat: os.stat_result) -> dict[str, str]:
        headers = {
            "Content-Type": "application/octet-stream",
            "Accept-Ranges": "bytes",
            "Last-Modified": formatdate(file_stat.st_mtime, usegmt=True),
            "ETag": f'"{file_stat.st_size:x}-{file_stat.st_mtime_ns:x}"',
        }
        if self.kind == "s3":
            headers["ETag"] = self.bucket.get_etag(file)
        elif self.kind == "gcs":
            headers["x-goog-hash"] = ", ".join(map("=".join, self.bucket.get_hashes(file).items()))
        return headers


def send_headers(response: Response, handler: BaseHTTPRequestHandler) -> None:
    handler.send_response(response.status)
    for name, value in ({"Content-Length": str(response.length)} | response.headers).items():
        handler.send_header(name, value)
    handler.end_headers()


def send_body(response: Response, connection: socket, start: int, count: int) -> None:
    if count:
        response.body.seek(response.offset + start)
        connection.sendfile(response.body, response.offset + start, count)


def _apply_range(response: Response, start: int, end: int) -> None:
    size, end = response.length, min(end, response.length)
    if start >= end:
        response.status, response.length = 416, 0
    else:
        response.status, response.offset, response.length = 206, start, end - start
        response.headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 128
    mirror_server: Server


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _HttpServer

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        request = Request(self.command, unquote(url.path), dict(parse_qsl(url.query)), self.headers)
        self.server.mirror_server.handle_request(request, self)

    do_HEAD = do_GET

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass
