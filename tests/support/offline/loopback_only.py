"""An audit hook that blocks DNS lookups of, and connections to, every host except loopback."""

import ipaddress


class ExternalHostError(RuntimeError):
    pass


def is_loopback_host(host):
    host = host.decode() if isinstance(host, bytes) else host
    if host in (None, "", "localhost"):
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified


def reject_external_hosts(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if not is_loopback_host(host):
        raise ExternalHostError(f"Tests may not contact {host}.")
