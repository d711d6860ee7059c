"""Reference data that is being downloaded. That can take an hour, which no browser would wait for."""

import threading
from collections.abc import Sequence

from biobank_agent.core.errors import UserError
from biobank_agent.desk.plain import without_commands
from biobank_agent.desk.store import Store
from biobank_agent.genome import api as genomes


class Downloads:
    """`remaining` are the kinds still to come, the present one first. `outcome` is of the last attempt."""

    def __init__(self, store: Store) -> None:
        self.remaining: list[str] = []
        self.outcome: tuple[str, str] | None = None
        self._store = store
        self._running = threading.Lock()

    def start(self, kinds: Sequence[str], build: str) -> None:
        if not self._running.acquire(blocking=False):
            raise UserError("A download is under way. Wait until it has finished.")
        self.remaining, self.outcome = list(kinds), None
        threading.Thread(target=self._run, args=(kinds, build), daemon=True).start()

    def _run(self, kinds: Sequence[str], build: str) -> None:
        outcome = "The download failed. Try again.", "bad"
        try:
            for reference in genomes.fetch_references(kinds, build):
                self._store.log.append("reference_added", kind=reference.kind)
                self.remaining = self.remaining[1:] or self.remaining
            outcome = "The download has finished.", "good"
        except UserError as error:
            outcome = f"{without_commands(str(error))} What was already added is kept.", "bad"
        except OSError as error:
            outcome = f"The download could not be stored: {error.strerror}.", "bad"
        finally:
            self.outcome, self.remaining = outcome, []
            self._running.release()
