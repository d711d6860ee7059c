"""What may be said of the pooled rows: what is withheld, and how results are protected.

Methods reach pooled totals only through `pool.Pool`, so none can publish around these rules.
"""
