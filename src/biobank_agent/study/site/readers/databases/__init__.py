"""Tables and views in PostgreSQL, SQLite or DuckDB, read as a site's files are."""
