"""One printable HTML file that loads nothing from anywhere."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from biobank_agent.trials.candidates import Search
from biobank_agent.trials.criteria import Criteria
from biobank_agent.trials.demo import LABEL
from biobank_agent.trials.models import BOUNDARY
from biobank_agent.trials.text import spoken


def render_sheet(search: Search | None, checklists: Sequence[Criteria]) -> str:
    """Without a search, it holds the checklists alone."""
    pages = Environment(loader=PackageLoader("biobank_agent.trials"), autoescape=True, undefined=StrictUndefined)
    pages.filters["spoken"] = spoken
    invented = (search and search.invented) or any(each.invented for each in checklists)
    return pages.get_template("sheet.html").render(
        search=search,
        checklists={each.nct_id: each for each in checklists},
        boundary=BOUNDARY,
        label=LABEL if invented else None,
    )
