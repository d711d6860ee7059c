"""The keys of one release, and the random streams that they give.

Each pair of *neighbours* shares a key, whose stream one adds to its share and the other takes away,
so that masks cancel in the total. All sites also share one secret, which the *leader* draws. The
relay has neither.
"""

import hmac
import os
import struct
from collections.abc import Iterator, Mapping
from enum import IntEnum

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from biobank_agent.core.errors import UserError

NEIGHBOURS_EACH_SIDE = 4
"""Up to nine sites, everyone is a neighbour. Among more, reading one site's share takes the relay
and all eight of its neighbours, and the work of a round grows with the sites and not their square."""
_NONCE_BYTES = 12


class Use(IntEnum):
    """No two streams under one key have the same round and use."""

    SUM_MASK = 0
    TEST_MASK = 1
    CHECK = 2
    TEST_BLINDING = 3


class KeyPair:
    """For one release, or for one researcher's session."""

    def __init__(self) -> None:
        self._private = X25519PrivateKey.generate()
        self.public = self._private.public_key().public_bytes_raw().hex()

    def shared_with(self, public: str, context: bytes) -> bytes:
        try:
            shared = self._private.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(public)))
        except ValueError:
            raise UserError("A key that was relayed is malformed.") from None
        return HKDF(SHA256(), 32, salt=None, info=context).derive(shared)


def seal(key: bytes, content: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + ChaCha20Poly1305(key).encrypt(nonce, content, None)


def unseal(key: bytes, sealed: bytes) -> bytes:
    try:
        return ChaCha20Poly1305(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
    except (InvalidTag, ValueError):
        raise UserError("A sealed message was changed on its way, or the sites were given different keys.") from None


def subkey(key: bytes, purpose: bytes) -> bytes:
    return hmac.digest(key, purpose, "sha256")


def stream(key: bytes, round_: int, use: Use, size: int) -> bytes:
    nonce = struct.pack("<4xQI", round_, use)
    return Cipher(algorithms.ChaCha20(key, nonce), mode=None).encryptor().update(bytes(size))


class ReleaseKeys:
    def __init__(self, site: str, own: KeyPair, public_keys: Mapping[str, str], context: bytes) -> None:
        """`context` is all that the sites must agree on. If they were told different things, no key fits."""
        self.site = site
        self.sites = sorted(public_keys)
        self.leads = site == self.sites[0]
        self.secret = os.urandom(32) if self.leads else b""
        self._own = own
        self._public_keys = public_keys
        self._context = context
        self._mask_keys = {peer: self._pair_key(peer, b"masks") for peer in self._neighbours()}

    def envelopes(self) -> dict[str, bytes]:
        """From the leader: the shared secret, sealed for each other site."""
        if not self.leads:
            return {}
        return {peer: seal(self._pair_key(peer, b"secret"), self.secret) for peer in self.sites[1:]}

    def open_envelope(self, envelopes: Mapping[str, bytes]) -> None:
        if not self.leads:
            self.secret = unseal(self._pair_key(self.sites[0], b"secret"), envelopes.get(self.site, b""))

    def masks(self, round_: int, use: Use, size: int) -> Iterator[tuple[bool, bytes]]:
        """Each neighbour's stream, and whether this site is the one of the two that adds it."""
        for peer, key in self._mask_keys.items():
            yield self.site < peer, stream(key, round_, use, size)

    def _neighbours(self) -> list[str]:
        place = self.sites.index(self.site)
        offsets = range(-NEIGHBOURS_EACH_SIDE, NEIGHBOURS_EACH_SIDE + 1)
        near = {self.sites[(place + offset) % len(self.sites)] for offset in offsets}
        return sorted(near - {self.site})

    def _pair_key(self, peer: str, purpose: bytes) -> bytes:
        return self._own.shared_with(self._public_keys[peer], purpose + self._context)
