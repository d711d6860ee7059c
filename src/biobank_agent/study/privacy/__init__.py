"""The only code that counts or sums patients: masked sums, the small-cell test, release plans and noise."""
