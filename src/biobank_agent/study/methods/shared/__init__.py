"""Statistics that several methods use."""
