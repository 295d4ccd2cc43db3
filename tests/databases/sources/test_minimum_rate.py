"""The minimum transfer rate: a server that sends one byte at a time never triggers a socket timeout."""

import socket
import threading
import time
from contextlib import closing, suppress

import pytest

from databases.sources.download import Download
from databases.sources.exceptions import ConnectionLostError
from databases.sources.files import RemoteFile
from databases.sources.http import HttpClient, TimeoutConfig

HEADERS = b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n"


@pytest.fixture
def client():
    with closing(
        HttpClient(timeouts=TimeoutConfig(first_retry_seconds=0.01, stall_seconds=0.2))
    ) as http_client:
        yield http_client


@pytest.fixture(params=[HEADERS, b"HTTP/1.1 200 OK\r\nX-Padding: "], ids=["body", "headers"])
def slow_server_url(request):
    def serve_slow_responses():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection, suppress(ConnectionError):
                    connection.recv(4096)
                    connection.sendall(request.param)
                    while connection.send(b"x"):
                        time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve_slow_responses, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/file"
        listener.shutdown(socket.SHUT_RDWR)


def test_fetch_document_times_out_below_minimum_rate(client, slow_server_url):
    with pytest.raises(ConnectionLostError, match="less than 1000 bytes a second"):
        client.fetch_document(slow_server_url, 1 << 20)


def test_download_times_out_below_minimum_rate(client, slow_server_url):
    with pytest.raises(ConnectionLostError):
        list(Download(client, RemoteFile("file", slow_server_url, 100_000), max_attempts=2).iterate_chunks())
