"""What the sites hold, as a list to search. It is made from their profiles, in the background."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from threading import Lock, Thread
from typing import TYPE_CHECKING

from biobank_agent.core.errors import UserError
from biobank_agent.study.coordinator.proposing import Discovery
from biobank_agent.study.language.nodes import Name
from biobank_agent.study.language.printing import printed
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.planning import example_questions
from biobank_agent.study.planning.columns.holdings import Holdings

if TYPE_CHECKING:
    from biobank_agent.study.engines import Engine

_FRESH_SECONDS = 600


@dataclass(frozen=True)
class Entry:
    label: str
    kind: str
    detail: str
    columns: dict[str, str]
    """By site."""
    synonyms: str = ""
    in_scripts: str = ""
    """Its name there."""

    @cached_property
    def text(self) -> str:
        return " ".join(
            [self.label, self.detail, self.synonyms, self.in_scripts, *set(self.columns.values())]
        ).casefold()


class Inventory:
    def __init__(self, discovery: Discovery) -> None:
        self.profiles, self.declined = discovery.profiles, discovery.declined
        self.names = {profile.site: profile.display_name for profile in self.profiles}
        self.holdings = Holdings([profile for profile in self.profiles if not profile.withheld], set())
        entries = [*self._variables(), *self._further()]
        self.entries = sorted(entries, key=lambda entry: -len(entry.columns))
        self.examples = example_questions(self.profiles)

    def search(self, words: str) -> list[Entry]:
        wanted = words.casefold().split()
        found = [entry for entry in self.entries if all(word in entry.text for word in wanted)]
        return sorted(found, key=lambda entry: not entry.label.casefold().startswith(tuple(wanted)))

    def _variables(self) -> Iterator[Entry]:
        for name, by_site in self.holdings.sources.items():
            concept = self.holdings.concepts[name]
            columns = {site: sources[0].column.name for site, sources in by_site.items()}
            kind = "number" if concept.type == "number" else "category"
            detail = concept.unit or ", ".join(concept.levels)
            yield Entry(concept.label, kind, detail, columns, " ".join(concept.synonyms), printed(Name(name)))

    def _further(self) -> Iterator[Entry]:
        """The columns that stand for no variable, and the codes of long tables."""
        used = {(site, found[0].column.name) for each in self.holdings.sources.values() for site, found in each.items()}
        held: dict[tuple[str, str, str], dict[str, str]] = {}
        for profile in self.profiles:
            site = profile.site
            for column in profile.columns:
                if (site, column.name) not in used and column.kind in ("number", "category", "date"):
                    held.setdefault((column.name, column.kind, column.description or ""), {})[site] = column.name
            for name in profile.further_columns:
                held.setdefault((name, "number", ""), {})[site] = name
            for table in profile.tables:
                for code, meaning in table.codes.items():
                    held.setdefault((meaning or code, "code", code), {})[site] = table.name
        return (Entry(*described, columns) for described, columns in held.items())


class Survey:
    """Keeps an inventory. A failed or old one is taken again when it is next wanted."""

    def __init__(self, engine: Engine | None) -> None:
        self._engine, self._lock = engine, Lock()
        self._taken: Future[Inventory] | None = None
        self._since = 0.0
        self._latest: Inventory | None = None

    def start(self) -> Future[Inventory]:
        with self._lock:
            taken = self._taken
            if not taken or (taken.done() and (taken.exception() or time.monotonic() - self._since > _FRESH_SECONDS)):
                taken = self._taken = Future()
                self._since = time.monotonic()
                Thread(target=self._take, args=[taken], daemon=True).start()
            return taken

    def inventory(self) -> Inventory:
        taken = self.start()
        return self._latest or taken.result()

    def profiles(self, sites: Collection[str] = ()) -> list[Profile]:
        """Empty if the sites cannot be asked, or are not these `sites`, as for a study that another process runs."""
        with suppress(UserError):
            inventory = self.inventory()
            if not sites or set(sites) == {*inventory.names, *inventory.declined}:
                return inventory.profiles
        return []

    def at_hand(self) -> Inventory | None:
        """Without waiting for the sites."""
        return self._latest

    def _take(self, taken: Future[Inventory]) -> None:
        try:
            if self._engine is None:
                raise UserError("This console follows a study that another process runs, and cannot list its data.")
            self._latest = Inventory(self._engine.discover())
            taken.set_result(self._latest)
        except Exception as error:
            self._latest = None
            taken.set_exception(error)
