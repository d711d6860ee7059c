"""A site's tables: the only code that opens them."""

from biobank_agent.study.site.data.harmonising import Harmonised
from biobank_agent.study.site.data.site_data import SiteData, open_site

__all__ = ["Harmonised", "SiteData", "open_site"]
