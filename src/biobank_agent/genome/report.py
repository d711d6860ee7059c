"""One printable HTML file that loads nothing from anywhere."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from biobank_agent.core.documents import now
from biobank_agent.genome.clinvar import HARMFUL, screen_clinvar
from biobank_agent.genome.index import Genome
from biobank_agent.genome.medicines import by_advice
from biobank_agent.genome.pgx import call_pgx
from biobank_agent.genome.scores import score_genome


def render_report(genome: Genome, scoring_files: Sequence[Path] = ()) -> str:
    clinvar, pgx = screen_clinvar(genome), call_pgx(genome)
    scores = [score_genome(genome, path) for path in scoring_files]
    answers = [clinvar, pgx, *scores]
    harmful = [finding for finding in clinvar.findings if finding.category in HARMFUL]
    others = [finding for finding in clinvar.findings if finding.category in ("conflicting", "risk", "drug_response")]
    pages = Environment(loader=PackageLoader("biobank_agent.genome"), autoescape=True, undefined=StrictUndefined)
    pages.filters["by_advice"] = by_advice
    return pages.get_template("report.html").render(
        info=genome.info,
        today=now().date(),
        clinvar=clinvar,
        screened=any(citation.kind == "clinvar" for citation in clinvar.citations),
        harmful=harmful,
        others=others,
        unlisted=len(clinvar.findings) - len(harmful) - len(others),
        pgx=pgx,
        scores=scores,
        gaps=dict.fromkeys([*genome.info.notes, *(gap for answer in answers for gap in answer.gaps)]),
        citations=dict.fromkeys(citation for answer in answers for citation in answer.citations),
    )
