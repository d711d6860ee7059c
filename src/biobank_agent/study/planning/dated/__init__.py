"""Dates and dated records in a script."""
