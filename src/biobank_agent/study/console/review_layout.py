"""A review's words, arranged for the page."""

from dataclasses import dataclass

from biobank_agent.study.review import FieldReview, Support


@dataclass(frozen=True)
class Supply:
    support: Support
    sites: list[str]

    @property
    def lines(self) -> list[str]:
        """The column, and then each recoding on a line of its own."""
        column, bracket, recodings = self.support.how.partition('" (')
        if not (bracket and recodings.endswith(")")):
            return [self.support.how]
        return [f'{column}"', *recodings[:-1].split("; ")]


def supplies(field: FieldReview) -> list[Supply]:
    """Sites that supply it in the same way are shown once."""
    alike: dict[tuple[str, ...], Supply] = {}
    for site, support in field.sites.items():
        alike.setdefault((support.status, support.how, *support.remarks), Supply(support, [])).sites.append(site)
    return list(alike.values())
