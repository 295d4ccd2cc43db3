"""The address that the portal listens on."""

import argparse
import socket
from typing import NamedTuple

from core.exceptions import DepotError


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def add_bind_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bind",
        type=_parse_address,
        default="127.0.0.1:8000",
        metavar="HOST:PORT",
        help="the address to listen on; port 0 selects a free port (default: %(default)s)",
    )


def _parse_address(text: str) -> Address:
    host, _, port = text.rpartition(":")
    if not host.strip("[]") or not port.isdecimal() or int(port) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8000")
    return Address(host.strip("[]"), int(port))


def open_listener(address: Address) -> socket.socket:
    try:
        return socket.create_server(
            address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        raise DepotError(
            f"Cannot listen on {address}: {error}. Choose another address with --bind."
        ) from None


def get_listener_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{Address('localhost' if host in ('0.0.0.0', '::') else host, port)}/"
