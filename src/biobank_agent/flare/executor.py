"""A site's end of a job. It takes no arguments, so a job cannot say where the data is or which rules apply."""

from pathlib import Path
from threading import Condition, Thread

from nvflare.apis.executor import Executor
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable
from nvflare.apis.signal import Signal
from pydantic_core import from_json

from biobank_agent.core.errors import UserError
from biobank_agent.flare import source, wire
from biobank_agent.flare.local import read_local
from biobank_agent.study.site.handler import Site

_HOLD_SECONDS = 1.0


class _Work:
    """One message being answered. Asking again gets the same answer, so a lost reply never releases twice."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.progress: list[str] = []
        self.outcome: dict[str, str] = {}
        self._changed = Condition()

    def report(self, code: str) -> None:
        with self._changed:
            self.progress.append(code)
            self._changed.notify_all()

    def finish(self, **outcome: str) -> None:
        with self._changed:
            self.outcome = outcome
            self._changed.notify_all()

    def news(self, seen: int) -> Shareable:
        with self._changed:
            self._changed.wait_for(lambda: self.outcome or len(self.progress) > seen, _HOLD_SECONDS)
            return Shareable({"progress": self.progress[seen:], **self.outcome})


class BiobankAnalysisExecutor(Executor):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._site: Site | None = None
        self._session: str | None = None
        self._work = _Work(-1)
        self._taking = Condition()

    def execute(self, task_name: str, shareable: Shareable, fl_ctx: FLContext, abort_signal: Signal) -> Shareable:
        """Returns within a second, finished or not, so that the server can tell a slow site from a lost one."""
        with self._taking:
            if shareable["number"] > self._work.number:
                self._work = _Work(shareable["number"])
                kit, client = Path(fl_ctx.get_engine().get_workspace().get_root_dir()), fl_ctx.get_identity_name()
                arguments = [self._work, task_name, shareable["message"], kit, client]
                Thread(target=self._do, args=arguments, daemon=True).start()
            work = self._work
        if shareable["number"] != work.number:
            return Shareable({"progress": [], "failed": "A later message took this one's place."})
        return work.news(shareable["seen"])

    def _do(self, work: _Work, task: str, message: str, kit: Path, client: str) -> None:
        try:
            work.finish(reply=self._answer(work, task, message, kit, client))
        except UserError as error:
            work.finish(failed=str(error))
        except BaseException as error:  # a panic in polars is not an Exception; its text could quote a value
            work.finish(failed=f"It could not answer ({type(error).__name__}).")

    def _answer(self, work: _Work, task: str, message: str, kit: Path, client: str) -> str:
        site = self._site = self._site or _open_site(kit, client)
        if task == wire.HELLO:
            return source.this_party().model_dump_json()
        if task == wire.GOODBYE:
            site.close()
            return ""
        content = from_json(message)
        if task != wire.task_for(content["body"]["kind"]):
            raise UserError("A message came under the wrong task name.")
        if self._session not in (None, content["session"]):  # a Site serves one session, and a job may carry several
            site.close()
            site = self._site = _open_site(kit, client)
        self._session = content["session"]
        return site.handle(message.encode(), work.report).decode()


def _open_site(kit: Path, client: str) -> Site:
    setup = read_local(kit).serves.get(client)
    if setup is None:
        raise UserError("It has not been told where its data is. Its staff give --data to `federation serve`.")
    return Site(setup.data, setup.name, peer_keys=setup.peer_keys)
