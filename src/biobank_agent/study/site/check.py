"""What a data steward is shown about their own site."""

from biobank_agent.core.documents import Model
from biobank_agent.study.profile import Profile
from biobank_agent.study.site.data import SiteData


class SiteCheck(Model):
    shared: Profile

    def as_text(self) -> str:
        return "\n".join(f"{column.name}: {column.kind}" for column in self.shared.columns)


def check_site(data: SiteData, min_cell: int) -> SiteCheck:
    return SiteCheck(shared=data.profile(min_cell))
