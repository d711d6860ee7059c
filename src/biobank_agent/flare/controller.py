"""A workflow that runs the coordinator inside the job, for a recipe. It needs the run folder on its own machine."""

from pathlib import Path

from nvflare.apis.fl_context import FLContext
from nvflare.apis.impl.controller import Controller
from nvflare.apis.signal import Signal

from biobank_agent.core.documents import read_plain
from biobank_agent.flare.courier import Courier
from biobank_agent.flare.definition import Definition
from biobank_agent.flare.transport import JobTransport
from biobank_agent.flare.wire import Command, Delivery, Limits
from biobank_agent.study.coordinator.machine import Coordinator
from biobank_agent.study.coordinator.run_folder import RunFolder, State


class BiobankAnalysisController(Controller):  # type: ignore[misc]
    def __init__(self, run_folder: str, clients: dict[str, str]) -> None:
        """`clients` gives each site's NVFlare client."""
        super().__init__()
        self.run_folder, self.clients = run_folder, clients

    def start_controller(self, fl_ctx: FLContext) -> None:
        """An exception here can hang the simulator, so everything happens in `control_flow`."""

    def control_flow(self, abort_signal: Signal, fl_ctx: FLContext) -> None:
        run = RunFolder.open(Path(self.run_folder))
        with JobTransport(_ThisHost(fl_ctx, self.clients), Limits(), run) as transport:
            status = Coordinator(run, transport, stopped=lambda: bool(abort_signal.triggered)).drive()
        if status.state not in (State.COMPLETED, State.REJECTED):
            self.system_panic(f"The study is {status.state}. {status.detail}", fl_ctx)

    def stop_controller(self, fl_ctx: FLContext) -> None:
        pass


class _ThisJob:
    def __init__(self, context: FLContext, courier: Courier, clients: list[str]) -> None:
        self.id, self.clients, self._courier = str(context.get_job_id()), clients, courier
        workspace = context.get_engine().get_workspace()
        configs = Path(workspace.get_app_config_dir(self.id)).glob("*.json")
        files = {f"app/config/{path.name}": path for path in configs}
        files["meta.json"] = Path(workspace.get_job_meta_path(self.id))
        self.definition: Definition = {name: read_plain(path) for name, path in files.items()}

    def call(self, command: Command) -> Delivery:
        return self._courier.call(command)

    def close(self) -> None:
        self._courier.say_goodbye()


class _ThisHost:
    def __init__(self, context: FLContext, clients: dict[str, str]) -> None:
        self._context, self.clients = context, clients
        self._courier = Courier(context.get_engine(), clients.values(), Limits())

    def launch(self) -> _ThisJob:
        return _ThisJob(self._context, self._courier, list(self.clients.values()))
