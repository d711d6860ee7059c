"""Gene expression: a wide table's further columns, and columns described as expression."""

from biobank_agent.cohorts.words import name_words
from biobank_agent.study.model.fields import MAX_PANEL_MEMBERS
from biobank_agent.study.planning.columns.holdings import Holdings


def shared_genes(holdings: Holdings) -> tuple[list[str], dict[str, dict[str, str]]]:
    """The genes that every site with any has, and each such site's column for each gene."""
    genes: dict[str, dict[str, str]] = {}
    for site, profile in holdings.profiles.items():
        further = profile.further_columns
        described = (
            c.name for c in profile.columns if c.kind == "number" and _is_gene(c.name, c.description, bool(further))
        )
        if columns := [c for c in (*described, *further) if not holdings.is_standard(site, c)]:
            genes[site] = {column.upper(): column for column in columns}
    shared = set.intersection(*map(set, genes.values())) if genes else set()
    return [gene for gene in next(iter(genes.values()), ()) if gene in shared][:MAX_PANEL_MEMBERS], genes


def _is_gene(name: str, description: str | None, in_wide_table: bool) -> bool:
    return (
        "expression" in name_words(description)
        if description
        else in_wide_table and name[:1].isupper() and name.isupper()
    )
