import shutil
from itertools import count
from pathlib import Path

import polars as pl
import pytest
from databases import PASSWORD, DatabaseSite, running_server


@pytest.fixture(scope="session")
def server(program):
    # Debian keeps the server's programs off the PATH.
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debians[-1] if debians and not shutil.which("initdb") else Path(program("initdb"))
    with running_server(initdb.resolve().parent) as running:
        yield running


@pytest.fixture
def database(request, tmp_path, monkeypatch):
    """database(engine) is a new site with an empty database."""
    numbers = count()

    def new(engine, folder=None):
        monkeypatch.setenv("BIOBANK_AGENT_DB_PASSWORD", PASSWORD)
        server = request.getfixturevalue("server") if engine == "postgresql" else None
        return DatabaseSite(folder or tmp_path / f"root_{next(numbers)}" / "site", engine, server)

    return new


@pytest.fixture
def write_site(database):
    """write_site(folder, storage, tables) keeps tables as "csv" or in an engine. Without `data` they are OMOP's."""

    def write(folder, storage, tables):
        if storage == "csv":
            folder.mkdir(parents=True)
            for name, table in tables.items():
                pl.DataFrame(table).write_csv(folder / f"{name}.csv")
            return folder
        site = database(storage, folder).store(tables)
        if "data" not in tables:
            return site.catalog()
        return site.catalog(table="data", tables={name: {} for name in tables if name != "data"})

    return write
