"""Who is in a cohort: predicates, units, the clinical vocabulary and the phrase parser."""
