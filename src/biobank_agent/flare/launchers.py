"""NVFlare's process launchers split their command at spaces. These quote it, so that a kit can be in any folder."""

import shlex
import sys

from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.fl_context import FLContext
from nvflare.apis.job_launcher_spec import JobProcessArgs
from nvflare.app_common.job_launcher.process_launcher import ProcessJobLauncher
from nvflare.utils.job_launcher_utils import get_client_job_args, get_server_job_args


class QuotingLauncher(ProcessJobLauncher):  # type: ignore[misc]
    def __init__(self, role: str) -> None:
        super().__init__()
        self._names = get_server_job_args() if role == "server" else get_client_job_args()

    def get_command(self, job_meta: object, fl_ctx: FLContext) -> str:
        arguments, words = fl_ctx.get_prop(FLContextKey.JOB_PROCESS_ARGS), [sys.executable]
        for name in filter(arguments.get, self._names):
            flag, value = arguments[name]
            words += [flag, *value.split()] if name == JobProcessArgs.OPTIONS else [flag, str(value)]
        return shlex.join(words)
