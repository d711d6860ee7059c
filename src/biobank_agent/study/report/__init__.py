"""Results as figures, tables, Markdown and HTML."""
