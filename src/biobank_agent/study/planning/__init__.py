"""From a question and the sites' profiles to a proposal. Nothing here can open a table."""
