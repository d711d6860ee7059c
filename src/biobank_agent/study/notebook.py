"""A finished study's results, as a notebook shows them."""

from pathlib import Path

from pydantic import PrivateAttr

from biobank_agent.study.coordinator.run_folder import RunFolder
from biobank_agent.study.model.results import Results


class RunResults(Results):
    """As the last value of a notebook's cell, it shows the report with its figures."""

    _folder: Path = PrivateAttr()

    @classmethod
    def of(cls, run: RunFolder) -> "RunResults":
        results = cls.model_construct(**dict(run.results()))
        results._folder = run.path
        return results

    @property
    def folder(self) -> Path:
        return self._folder

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Results) and dict(self) == dict(other)

    def _repr_html_(self) -> str:
        # The page's own style sheet would restyle the whole notebook, and a dollar sign would start a formula.
        page = (self._folder / "report.html").read_text(encoding="utf-8")
        body = page.partition("<main>")[2].rpartition("</main>")[0]
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
