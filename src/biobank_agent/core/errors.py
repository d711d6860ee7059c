"""Errors meant for the person at the keyboard."""

from importlib.util import find_spec


class UserError(Exception):
    """Bad input or a refusal. The message names the place and the fix, and is shown without a traceback."""

    exit_code = 1


class BusyError(UserError):
    """Another process holds the workspace."""

    exit_code = 2


def require_extra(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise UserError(
            f"{purpose} needs the '{extra}' extra. From the project's folder, run: pip install '.[{extra}]'"
        )
