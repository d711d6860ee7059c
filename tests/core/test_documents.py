import hashlib
import os
import stat
from typing import Literal

import pytest

from biobank_agent.core.approvals import approve, is_signed, own_key
from biobank_agent.core.digests import digest
from biobank_agent.core.documents import Model, read_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import new_folder, write_atomic


class Note(Model):
    schema_version: Literal[1] = 1
    size: float


def test_a_digest_is_of_meaning():
    assert digest({"b": 1.0, "a": [2]}) == hashlib.sha256(b'{"a":[2],"b":1}').hexdigest()
    assert len({digest(value) for value in (1, "1", True, [1], 1.5)}) == 5


def test_a_signature_serves_one_purpose_and_one_digest():
    key = own_key()
    assert is_signed(key.public, key.sign("one", 1), "one", 1)
    assert not is_signed(key.public, key.sign("one", 1), "another", 1)
    with pytest.raises(UserError, match="since been changed"):
        approve("a" * 64, by="tester").check("b" * 64)


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    write_atomic(path := tmp_path / "file", "old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError):
        write_atomic(path, "new")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_an_unfinished_folder_never_appears(tmp_path):
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path / "out") as draft:
        (draft / "half").write_text("")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_in_the_encodings_that_editors_write(tmp_path, encoding):
    (path := tmp_path / "note.json").write_text('{\r\n"size": 2}', encoding)
    assert read_document(path, Note).size == 2


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"size": 1, "size": 2}', "written twice"),
        ('{"size": NaN}', "finite"),
        ('{"size": "private"}', "at size"),
        ('{"size": 1,\n}', "line 2"),
        ("[" * 100_000, "nested"),
        ('{"schema_version": 2, "size": 1}', "Upgrade"),
    ],
    ids=range(6),
)
def test_a_bad_document_is_explained_without_its_values(tmp_path, text, reason):
    (path := tmp_path / "note.json").write_text(text)
    with pytest.raises(UserError, match=f"note.json.*{reason}") as error:
        read_document(path, Note)
    assert "private" not in str(error.value)
