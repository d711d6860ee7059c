"""Running a federation's parties: one at its own institution, or all on this machine for a trial."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.flare.admin import Federation
from biobank_agent.flare.kits import Kit
from biobank_agent.flare.local import Local, SiteSetup, read_local, write_local
from biobank_agent.flare.processes import end_trees
from biobank_agent.flare.provisioning import LOOPBACK
from biobank_agent.flare.wire import Limits
from biobank_agent.study.embedded import site_folders
from biobank_agent.study.site.policy import policy_path, read_policy
from biobank_agent.study.site.store import Store


class Standing(Model):
    address: str
    server: bool
    sites: dict[str, bool]
    """Whether each is connected."""
    jobs: int = 0
    admin_kit: Path


def serve(folder: Path, data: Path | None) -> NoReturn:
    kit = Kit.open(folder)
    kit.check_can_start()
    if kit.role == "server" and data:
        raise UserError("The server holds no data. Leave --data out.")
    if kit.role == "site":
        earlier = read_local(kit.folder).serves.get(kit.name)
        data = data or (earlier.data if earlier else None)
        if data is None:
            raise UserError("Say where the site's data is, with --data.")
        policy = read_policy(data)
        if policy_path(data) is None:
            raise UserError(f"{data} has no policy, so it would answer anyone. Run `biobank-agent site init` on it.")
        policy.open_data(data).close()  # so that its staff hear of a missing table, and not a researcher
        write_local(kit.folder, Local(serves={kit.name: SiteSetup(name=kit.name, data=data.resolve())}))
    kit.become()


def up(folder: Path, sites_root: Path | None = None) -> Standing:
    """Starts whatever is not running. The sites are all in one hand here, so each is given the others' keys."""
    kits = _kits(folder)
    server, sites = next(kit for kit in kits if kit.role == "server"), [kit for kit in kits if kit.role == "site"]
    if server.host != LOOPBACK:
        raise UserError(f"This federation's server is {server.host}. Each party starts itself with `federation serve`.")
    point_at_data(sites, sites_root)
    started: dict[Path, subprocess.Popen[bytes]] = {}
    try:
        for group, is_ready in (
            ([server], server.is_reachable),
            (sites, lambda: all(standing(folder).sites.values())),
        ):
            started |= {kit.log: _start(kit) for kit in group if not kit.process()}
            _wait_until(is_ready, started)
    except BaseException:
        end_trees(process.pid for process in started.values())
        raise
    return standing(folder)


def standing(folder: Path) -> Standing:
    """`folder` is a federation's, or a researcher's kit."""
    kits = [Kit.open(folder)] if (folder / "startup").is_dir() else _kits(folder)
    kit = next((kit for kit in kits if kit.role == "researcher"), kits[0])
    if not kit.is_reachable():
        sites = dict.fromkeys(read_local(kit.folder).roster, False)
        return Standing(address=kit.address, server=False, sites=sites, admin_kit=kit.folder)
    federation = Federation(kit.folder, Limits())
    try:
        sites, jobs = {site: site in federation.connected for site in federation.clients}, federation.running_jobs()
    finally:
        federation.close()
    return Standing(address=kit.address, server=True, sites=sites, jobs=jobs, admin_kit=kit.folder)


def down(folder: Path) -> list[str]:
    running = {kit.folder.name: process.pid for kit in _kits(folder) if (process := kit.process())}
    end_trees(running.values())
    return list(running)


def _kits(folder: Path) -> list[Kit]:
    if not (folder / "kits" / "server").is_dir():
        raise UserError(f"{folder} is neither a researcher's kit nor a folder from `federation init` with its kits.")
    return [Kit.open(path) for path in sorted((folder / "kits").glob("[!.]*/"))]


def point_at_data(sites: list[Kit], sites_root: Path | None) -> None:
    folders = {name: setup.data for kit in sites for name, setup in read_local(kit.folder).serves.items()}
    folders = site_folders(sites_root) if sites_root else folders
    if missing := [kit.name for kit in sites if kit.name not in folders]:
        raise UserError(f"Give a --sites-root that has a folder for {', '.join(missing)}.")
    keys = {kit.name: Store(folders[kit.name]).identity.public for kit in sites}
    for kit in sites:
        setup = SiteSetup(name=kit.name, data=folders[kit.name].resolve(), peer_keys=keys)
        write_local(kit.folder, Local(serves={kit.name: setup}))


def _start(kit: Kit) -> subprocess.Popen[bytes]:
    kit.check_can_start()
    with kit.log.open("wb") as log:
        process = subprocess.Popen(
            kit.command(),
            env=kit.environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    kit.note_process(process.pid)
    return process


def _wait_until(is_ready: Callable[[], bool], started: dict[Path, subprocess.Popen[bytes]]) -> None:
    deadline = time.monotonic() + 120
    while True:
        try:
            if is_ready():
                return
        except UserError:  # the server listens a moment before it takes logins
            if time.monotonic() > deadline:
                raise
        for log, process in started.items():
            if process.poll() is not None:
                raise UserError(f"{log.parent.name} stopped as it started. Its log is {log}.")
        if time.monotonic() > deadline:
            raise UserError("The federation did not come up in two minutes. Each kit's output.log may say why.")
        time.sleep(0.3)
