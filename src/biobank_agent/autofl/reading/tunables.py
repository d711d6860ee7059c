"""The settings that a search may turn, each with a range to try."""

import ast
import re
from dataclasses import replace
from functools import lru_cache
from itertools import chain, count
from typing import Self

from pydantic import ValidationInfo, field_validator, model_validator

from biobank_agent.autofl.reading import names
from biobank_agent.autofl.reading.reading import Preview
from biobank_agent.autofl.reading.settings import Setting, Value, settings_in, typed
from biobank_agent.autofl.reading.sources import last_name, nodes_of
from biobank_agent.core.documents import Model


class Tunable(Model):
    value: Value
    place: str
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    choices: list[Value] | None = None

    @field_validator("choices")
    @classmethod
    def _numbers_as_people_write_them(cls, choices: list[Value] | None, info: ValidationInfo) -> list[Value] | None:
        """YAML takes 1e-4 for a word."""
        if choices and not isinstance(info.data.get("value"), str):
            return [typed(it) if isinstance(it, str) else it for it in choices]
        return choices

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if isinstance(self.value, str) and not self.choices:
            raise ValueError("give choices")
        if not self.choices and (self.low is None or self.high is None or self.low > self.high):
            raise ValueError("give choices, or a low that is no more than high")
        if self.log and (self.low or 0) <= 0:
            raise ValueError("a log range needs a low above 0")
        return self


def tunable_settings(reading: Preview) -> dict[str, Setting]:
    """A setting counts if changing it reaches the training, and moves neither the budget nor the evaluation."""
    found: dict[str, Setting] = {}
    job_files = reading.sources.reachable(reading.job.file)
    for file in dict.fromkeys([*job_files, *reading.site_files]):
        for setting in settings_in(reading.sources, file):
            if _is_worth_trying(setting) and _is_free(reading, setting):
                name = setting.name
                is_real = name in reading.options and reading.options[name].is_float
                if isinstance(setting.value, int) and (is_real or _is_rate(name)):
                    setting = replace(setting, value=float(setting.value))
                labels = chain([name], (f"{name}_{number}" for number in count(2)))
                found[next(label for label in labels if label not in found)] = setting
    return found


def suggested(setting: Setting) -> Tunable:
    name, value = setting.name.lower(), setting.value
    place = f"{setting.place.file}, line {setting.place.line}"

    def ranging(low: float, high: float, log: bool = False) -> Tunable:
        low, high = (it if isinstance(it, int) else float(f"{it:.3g}") for it in (low, high))
        return Tunable(value=value, place=place, low=low, high=high, log=log)

    if isinstance(value, str) or setting.choices:
        return Tunable(value=value, place=place, choices=[*setting.choices])
    if isinstance(value, int):
        return ranging(max(1, value // 4), value * 4, True) if value > 0 else ranging(value, value + 10)
    if re.search("momentum|beta", name) and 0 <= value < 1:
        return ranging(0.0 if "momentum" in name else value * 0.9, max(value, 0.95))
    if re.search("dropout|smoothing", name) and 0 <= value < 1:
        return ranging(0.0, max(value, 0.5))
    if abs(value) < 1e-100:
        return ranging(1e-6, 0.1, True)
    if value < 0:
        return ranging(value * 4, value / 4)
    if re.search("gamma|ratio|fraction|prob|subsample|lr_decay", name) and value <= 1:
        return ranging(value / 4, 1.0)
    if "ridge" in name:
        return ranging(value / 100, value * 1000, True)
    reach = 100 if _is_rate(name) else 4
    return ranging(value / reach, min(value * reach, max(1.0, value * 4)), True)


def _is_rate(name: str) -> bool:
    return bool(re.search(r"(^|_)(lr|learning_rate|eta0?|mu|l[12]|momentum|dropout|decay|wd)($|_)", name.lower()))


def _is_worth_trying(setting: Setting) -> bool:
    name = setting.name
    if names.is_budget(name) or names.is_seed(name) or names.is_plumbing(name):
        return False
    if isinstance(setting.value, str):
        return names.is_algorithm_choice(name) and len({*setting.choices}) > 1
    return setting.kind in ("option", "argument") or names.is_hyperparameter(name)


def _is_free(reading: Preview, setting: Setting) -> bool:
    value = setting.value
    other = next(it for it in setting.choices if it != value) if isinstance(value, str) else value + 1
    changed = reading.of(reading.sources.edited([setting.set_to(other)]))
    if (changed.budget, changed.frozen, changed.seeds) != (reading.budget, reading.frozen, reading.seeds):
        return False
    at_sites = setting.place.file in reading.site_files
    moved = [name for name, option in reading.options.items() if changed.options.get(name) != option]
    if any(names.is_plumbing(name) for name in moved):
        return False
    if setting.place.file in reading.job.models.values() and setting.place.file != reading.job.script:
        return setting.kind != "argument" and (setting.kind == "keyword" or _is_read(reading, setting.name))
    # A model's shape must change at the server and the sites together.
    reshapes = changed.job.model_effect != reading.job.model_effect
    if reshapes != bool(reading.evaluation.model_options.intersection(moved)) or (
        "hidden" in setting.name.lower() and not reshapes
    ):
        return False
    if moved:
        return any(changed.options[name].value == other and _is_read(reading, name) for name in moved)
    if changed.job.effect != reading.job.effect:
        # With no script to read, nothing shows that another number leaves the evaluation alone.
        return bool(reading.job.script) or names.is_hyperparameter(setting.name)
    if setting.kind == "keyword":
        return at_sites and (value != 0 or "momentum" in setting.name)
    return at_sites and setting.kind == "constant" and _is_read(reading, setting.name)


def _is_read(reading: Preview, name: str) -> bool:
    return any({name, "vars"} & _names_read(reading.sources.syntax(file)) for file in reading.site_files)


@lru_cache(maxsize=1024)
def _names_read(tree: ast.Module) -> set[str]:
    """Serving as a default does not count: what is passed may override it."""
    nodes = nodes_of(tree)
    defaults = {node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "default"}
    defaults |= {default for node in nodes if isinstance(node, ast.arguments) for default in node.defaults}
    return {last_name(it) for it in nodes if isinstance(getattr(it, "ctx", None), ast.Load) and it not in defaults}
