"""The one thing that the patient has and their agent does not."""

import hashlib
import secrets
import unicodedata

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from biobank_agent.core.approvals import SigningKey
from biobank_agent.core.errors import UserError
from biobank_agent.desk.records import Patient

MIN_LENGTH = 10


def new_patient(name: str, passphrase: str) -> Patient:
    if not name:
        raise UserError("Give your name. It signs your approvals, and heads each brief.")
    if len(passphrase) < MIN_LENGTH:
        raise UserError(f"The passphrase needs at least {MIN_LENGTH} characters. A few unrelated words work well.")
    salt = secrets.token_hex(16)
    return Patient(name=name, salt=salt, key=_derive(passphrase, salt).public)


def unlock(patient: Patient, passphrase: str) -> SigningKey:
    key = _derive(passphrase, patient.salt)
    if not secrets.compare_digest(key.public, patient.key):
        raise UserError("That is not your passphrase. Nothing was changed.")
    return key


def _derive(passphrase: str, salt: str) -> SigningKey:
    typed = unicodedata.normalize("NFKC", passphrase).encode()
    seed = hashlib.scrypt(typed, salt=bytes.fromhex(salt), n=2**16, r=8, p=2, maxmem=2**27, dklen=32)
    return SigningKey(Ed25519PrivateKey.from_private_bytes(seed))
