"""A site's files opened as tables: one row for each person, and long tables of their records."""
