"""The workflow that a federation's server runs. It passes messages on, and holds no key, contract or result."""

import time
from threading import Event
from typing import Any

from nvflare.apis.fl_context import FLContext
from nvflare.apis.impl.controller import Controller
from nvflare.apis.signal import Signal

from biobank_agent.flare.courier import Courier
from biobank_agent.flare.wire import TOPIC, Command, Delivery, Limits


class BiobankRelay(Controller):  # type: ignore[misc]
    def __init__(self, clients: list[str], limits: dict[str, float]) -> None:
        super().__init__()
        self._clients, self._limits = clients, Limits.model_validate(limits)
        self._ended = Event()
        self._heard = time.monotonic()

    def start_controller(self, fl_ctx: FLContext) -> None:
        self._courier = Courier(fl_ctx.get_engine(), self._clients, self._limits)
        self._heard = time.monotonic()
        fl_ctx.get_engine().register_app_command(TOPIC, self._obey)

    def control_flow(self, abort_signal: Signal, fl_ctx: FLContext) -> None:
        while not self._ended.wait(0.5) and not abort_signal.triggered:
            if time.monotonic() - self._heard > self._limits.lease:
                self.log_warning(fl_ctx, "The coordinator has gone, so the job ends.")
                self._courier.say_goodbye()
                return

    def stop_controller(self, fl_ctx: FLContext) -> None:
        self._ended.set()

    def _obey(self, topic: str, data: dict[str, Any], fl_ctx: FLContext) -> dict[str, Any]:
        command, self._heard = Command.model_validate(data), time.monotonic()
        if command.op == "end":
            self._courier.say_goodbye()
            self._ended.set()
        delivery = self._courier.call(command) if command.op in ("send", "poll") else Delivery(done=True)
        return delivery.model_dump(mode="json")
