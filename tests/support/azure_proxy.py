"""A proxy for Azurite that logs requests, injects faults, and emulates operations that Azurite lacks.

Put Block From URL and pending copies follow Microsoft's REST reference.
"""

import base64
import hashlib
import http.client
import re
import threading
from contextlib import closing
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import requests
from azure.storage.blob import BlobServiceClient


@dataclass
class BlobRequest:
    method: str
    container: str
    blob: str
    query: dict
    headers: dict
    body: bytes

    @property
    def kind(self):
        if "x-ms-copy-source" in self.headers:
            return "fetch" if self.query.get("comp") == "block" else "copy"
        return " ".join([self.method, *filter(None, [self.query.get("comp")])])

    @property
    def is_write(self):
        return self.method in ("PUT", "DELETE")


def create_error_response(status, code):
    body = f"<?xml version='1.0'?><Error><Code>{code}</Code><Message>Injected.</Message></Error>".encode()
    return status, {"x-ms-error-code": code, "content-type": "application/xml"}, body


class AzureProxy(ThreadingHTTPServer):
    """Tests assign two callbacks, each of which takes a `BlobRequest`.

    `on_request` may modify the request, or return (status, headers, body) instead of forwarding it.
    If `should_delay_copy` returns true, the copy stays pending until `finish_copies` or `fail_copies`.
    """

    request_queue_size = 128

    def __init__(self, azurite):
        super().__init__(("127.0.0.1", 0), ProxyRequestHandler)
        self.service_client = BlobServiceClient.from_connection_string(azurite)
        self.azurite_address = urlsplit(self.service_client.url).netloc
        self.connection_string = azurite.replace(self.azurite_address, f"127.0.0.1:{self.server_port}")
        self.requests = []
        self.on_request = lambda request: None
        self.should_delay_copy = lambda request: False
        self.delayed_copies = {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def handle_error(self, request, client_address):
        """Suppress connection errors, which are expected when a test kills a client."""

    def get_requests(self, kind):
        return [request for request in self.requests if request.kind == kind]

    def finish_copies(self):
        for blob, (_status, request) in list(self.delayed_copies.items()):
            source = request.headers["x-ms-copy-source"].replace(
                f"127.0.0.1:{self.server_port}", self.azurite_address
            )
            self._get_blob_client(request).start_copy_from_url(source, metadata=_get_metadata(request))
            del self.delayed_copies[blob]

    def fail_copies(self):
        self.delayed_copies = {
            blob: ("failed", request) for blob, (_status, request) in self.delayed_copies.items()
        }

    def create_response(self, request, target):
        self.requests.append(request)
        if response := self.on_request(request):
            return response
        if request.is_write and request.blob in self.delayed_copies:
            if request.kind == "PUT copy":
                self.delayed_copies[request.blob] = "aborted", self.delayed_copies[request.blob][1]
                return 204, {}, b""
            if self.delayed_copies[request.blob][0] == "pending":
                return create_error_response(409, "PendingCopyOperation")
            del self.delayed_copies[request.blob]
        if request.kind == "fetch":
            return self._put_block_from_url(request)
        if request.kind == "copy" and self.should_delay_copy(request):
            self._get_blob_client(request).upload_blob(b"", overwrite=True, metadata=_get_metadata(request))
            self.delayed_copies[request.blob] = "pending", request
            return 202, {"x-ms-copy-status": "pending", "x-ms-copy-id": "slow"}, b""
        return self._add_copy_status(request, *self._forward_request(request, target))

    def _get_blob_client(self, request):
        return self.service_client.get_blob_client(request.container, request.blob)

    def _forward_request(self, request, target):
        # Keep the Host header: Azurite uses it to decide whether a copy source is in its own account.
        with closing(http.client.HTTPConnection(self.azurite_address)) as connection:
            connection.request(request.method, target, request.body or None, request.headers)
            response = connection.getresponse()
            headers = {name.lower(): value for name, value in response.getheaders()}
            return response.status, headers, response.read()

    def _add_copy_status(self, request, status, headers, body):
        if request.blob in self.delayed_copies:
            headers |= {"x-ms-copy-status": self.delayed_copies[request.blob][0], "x-ms-copy-id": "slow"}
        if request.kind == "GET list":
            for blob, (state, _) in list(self.delayed_copies.items()):
                start = f"<Name>{blob}</Name><Properties>"
                replacement = f"{start}<CopyId>slow</CopyId><CopyStatus>{state}</CopyStatus>"
                body = body.replace(start.encode(), replacement.encode())
        return status, headers, body

    def _put_block_from_url(self, request):
        source_headers = {"Range": request.headers["x-ms-source-range"]}
        if etag := request.headers.get("x-ms-source-if-match"):
            source_headers["If-Match"] = etag
        source = requests.get(request.headers["x-ms-copy-source"], headers=source_headers, timeout=10)
        if source.status_code != 206:
            return create_error_response(source.status_code, "CannotVerifyCopySource")
        md5 = base64.b64encode(hashlib.md5(source.content).digest()).decode()
        if request.headers.get("x-ms-source-content-md5", md5) != md5:
            return create_error_response(400, "Md5Mismatch")
        self._get_blob_client(request).stage_block(
            base64.b64decode(request.query["blockid"]).decode(), source.content
        )
        return 201, {}, b""


def _get_metadata(request):
    return {name[10:]: value for name, value in request.headers.items() if name.startswith("x-ms-meta-")}


class ProxyRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay_request(self):
        url = urlsplit(self.path)
        container, blob = re.fullmatch(r"/\w+/?([^/]*)/?(.*)", unquote(url.path)).groups()
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = BlobRequest(self.command, container, blob, dict(parse_qsl(url.query)), headers, body)
        status, headers, body = self.server.create_response(request, self.path)
        headers.pop("transfer-encoding", None)
        if self.command == "HEAD":
            body = b""
            headers.setdefault("content-length", 0)
        else:
            headers["content-length"] = len(body)
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_DELETE = relay_request

    def log_message(self, *_):
        pass
