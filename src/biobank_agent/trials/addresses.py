"""Which addresses a page may be fetched from."""

import ipaddress
import socket
from collections.abc import Callable, Collection, Sequence
from urllib.parse import quote, urlsplit

from biobank_agent.core.errors import UserError
from biobank_agent.trials.fetching import Unavailable

Resolver = Callable[[str], Sequence[str]]
MAX_URL_CHARACTERS = 4000
_CARRY_IPV4 = [ipaddress.ip_network(prefix) for prefix in ("64:ff9b::/96", "::ffff:0:0/96", "::/96")]


def resolve(host: str) -> list[str]:
    return list(dict.fromkeys(str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)))


def is_public(written: str) -> bool:
    address = ipaddress.ip_address(written)
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _CARRY_IPV4):
            return is_public(str(ipaddress.IPv4Address(int(address) % 2**32)))
        if address.sixtofour or address.teredo or address.is_site_local:
            return False
    return address.is_global and not address.is_multicast


def checked(url: str, allowed: Collection[str], resolver: Resolver) -> tuple[str, tuple[str, ...]]:
    """The address rebuilt from the parts that were checked, so no other parser can read it otherwise; and its IPs."""
    try:
        parts = urlsplit(url.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise UserError(f"{url[:100]!r} is not a web address.") from None
    if parts.scheme not in ("http", "https") or not host or len(url) > MAX_URL_CHARACTERS or set(host) & set("%\\ "):
        raise UserError(f"{url[:100]!r} is not an http or https address.")
    if parts.username is not None:
        raise UserError("An address with a user name or password in it is not fetched.")
    try:
        addresses = tuple(resolver(host))
    except OSError:
        addresses = ()
    if not addresses:
        raise Unavailable(f"The host {host} could not be found.")
    netloc = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    if not {host, netloc} & {name.lower() for name in allowed} and not all(map(is_public, addresses)):
        raise UserError(f"{host} is not a public address, so it is not fetched. To allow it: --allow-host {host}")
    return quote(parts._replace(netloc=netloc, fragment="").geturl(), safe="%/:=&?~+!$,;'@()*[]"), addresses
