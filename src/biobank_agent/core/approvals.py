"""A person's signed, expiring consent to one exact digest."""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Literal, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import AwareDatetime, Field

from biobank_agent.core import digests
from biobank_agent.core.documents import Model, now, read_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_json
from biobank_agent.core.home import home

DEFAULT_VALIDITY = timedelta(days=30)


class _StoredKey(Model):
    schema_version: Literal[1] = 1
    ed25519: str = Field(pattern="^[0-9a-f]{64}$")


class SigningKey:
    def __init__(self, private: Ed25519PrivateKey) -> None:
        self._private = private
        self.public = private.public_key().public_bytes_raw().hex()

    @classmethod
    def at(cls, path: Path) -> Self:
        """The key stored at `path`, made on first use."""
        if not path.exists():
            with suppress(FileExistsError):  # another process made it first
                fresh = _StoredKey(ed25519=Ed25519PrivateKey.generate().private_bytes_raw().hex())
                write_json(path, fresh, overwrite=False)
        return cls(Ed25519PrivateKey.from_private_bytes(bytes.fromhex(read_document(path, _StoredKey).ed25519)))

    def sign(self, purpose: str, value: object) -> str:
        """`purpose` keeps a signature made for one use from serving another."""
        return self._private.sign(digests.canonical([purpose, value])).hex()


def own_key() -> SigningKey:
    return SigningKey.at(home("keys") / "researcher.json")


def is_signed(public: str, signature: str, purpose: str, value: object) -> bool:
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public))
        key.verify(bytes.fromhex(signature), digests.canonical([purpose, value]))
    except (InvalidSignature, ValueError):
        return False
    return True


class Approval(Model):
    schema_version: Literal[1] = 1
    digest: str
    review_digest: str | None = None
    by: str = Field(min_length=1, max_length=200)
    at: AwareDatetime
    expires: AwareDatetime
    key: str
    signature: str

    @property
    def release(self) -> str:
        """Names this one act of approval. The signature is left out, since its spelling could vary."""
        return digests.digest(self.model_dump(exclude={"signature"}))

    def check_signature(self, digest: str) -> None:
        if not is_signed(self.key, self.signature, "approval", self.model_dump(exclude={"signature"})):
            raise UserError("The approval's signature is not valid: it was edited or forged. Approve again.")
        if digest != self.digest:
            raise UserError(
                f"What was approved (digest {self.digest[:12]}) has since been changed (digest {digest[:12]}). "
                "Review it and approve again."
            )

    def check(self, digest: str) -> None:
        self.check_signature(digest)
        if now() > self.expires:
            raise UserError(f"The approval expired on {self.expires:%Y-%m-%d}. Review it and approve again.")


def approve(
    digest: str,
    *,
    by: str,
    review_digest: str | None = None,
    valid_for: timedelta = DEFAULT_VALIDITY,
    key: SigningKey | None = None,
) -> Approval:
    if not 0 < len(by.strip()) <= 200:
        raise UserError("An approval needs the name of the person who gives it, in at most 200 characters.")
    key, at = key or own_key(), now()
    unsigned = Approval(
        digest=digest,
        review_digest=review_digest,
        by=by.strip(),
        at=at,
        expires=at + valid_for,
        key=key.public,
        signature="",
    )
    return unsigned.model_copy(update={"signature": key.sign("approval", unsigned.model_dump(exclude={"signature"}))})
