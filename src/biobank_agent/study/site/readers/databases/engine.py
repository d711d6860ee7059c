"""What each kind of database provides. Every cell is asked for as text, and then read as a CSV file's would be."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from biobank_agent.core.errors import UserError


class Engine(ABC):
    """One open, read-only connection."""

    connection: Any
    version: str
    """Changes whenever the data may have."""
    default_schema: str
    list_tables: str
    """A query for the schema and name of every table and view."""
    type_of: str
    """The function that names a cell's type."""

    @abstractmethod
    def cursor(self) -> Any:
        """One that fetches rows as they are asked for, and not all at once."""

    @abstractmethod
    def among(self, text: str, parameter: int, values: Sequence[str]) -> tuple[str, object]:
        """A condition that `text` is one of the values, and the parameter that carries them."""

    @abstractmethod
    def reason(self, error: BaseException) -> str | None:
        """In our own words: a driver's can quote a patient's value."""

    @abstractmethod
    def has_changed(self) -> bool:
        """Whether this connection may by now see other rows than it did at first."""

    def text(self, column: str) -> str:
        """It is compared byte for byte. A column's own collation may ignore case, which tells Read codes apart."""
        return f'CAST({column} AS TEXT) COLLATE "C"'

    def row_order(self, alias: str, columns: Sequence[str]) -> str:
        """Rows that tie in it are the same in every column."""
        return ", ".join(map(self.text, columns))


class FileEngine(Engine):
    def __init__(self, file: Path, log: Path) -> None:
        """`log` holds the latest changes, until they are moved to the file itself."""
        if not file.is_file():
            raise UserError(f"catalog.json names the database {file}, and there is no such file.")
        self._files = file, log
        self.version = self._stamps()

    def has_changed(self) -> bool:
        return self._stamps() != self.version

    def _stamps(self) -> str:
        found = [file.stat() for file in self._files if file.exists()]
        return repr([(status.st_size, status.st_mtime_ns) for status in found])


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
