"""`local/biobank.json`: a party's own settings. No job can change them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from biobank_agent.core.documents import Model, read_document
from biobank_agent.core.files import write_json

# NVFlare fills a buffer of this size for every message, 1 MB by default. Ours are many and small.
CHUNK_BYTES = 128 * 1024
_CLIENT_NAME = re.compile(r"(?!server$|server_parent$)[a-z0-9_][a-z0-9_-]{0,62}", re.IGNORECASE | re.ASCII)


class SiteSetup(Model):
    name: str
    data: Path
    peer_keys: dict[str, str] | None = {}
    """Used when the site's policy has none. Null, which accepts any key, is for the simulator."""


class Local(Model):
    schema_version: Literal[1] = 1
    serves: dict[str, SiteSetup] = {}
    """By NVFlare client. A site's kit has one entry; the simulator's clients share a file."""
    roster: list[str] = []
    """In a researcher's kit: the federation's sites, so that one that is down is named and not overlooked."""


def read_local(kit: Path) -> Local:
    path = kit / "local" / "biobank.json"
    return read_document(path, Local) if path.exists() else Local()


def write_local(kit: Path, local: Local) -> None:
    write_json(kit / "local" / "biobank.json", local)


def tune_messaging(kit: Path) -> None:
    write_json(kit / "local" / "comm_config.json", {"streaming_chunk_size": CHUNK_BYTES})


def is_client_name(name: str) -> bool:
    return bool(_CLIENT_NAME.fullmatch(name))


def client_names(sites: Mapping[str, Path]) -> dict[str, str]:
    """Each simulated site's NVFlare client. Folders may have names that clients may not."""
    if all(map(is_client_name, sites)):
        return {site: site for site in sites}
    return {site: f"site-{number}" for number, site in enumerate(sites, 1)}


def prepare_simulator(workspace: Path, folders: Mapping[str, Path], classes: list[str]) -> None:
    serves = {
        client: SiteSetup(name=site, data=folders[site].resolve(), peer_keys=None)
        for site, client in client_names(folders).items()
    }
    write_local(workspace, Local(serves=serves))
    tune_messaging(workspace)
    write_json(workspace / "local" / "resources.json", {"format_version": 2, "class_allow_list": classes})
