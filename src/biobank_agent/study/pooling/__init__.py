"""Totals over all sites, through a relay that can neither read nor alter them. Knows nothing of studies."""
