"""`biobank-agent genome`."""

from biobank_agent.cli.output import command_group

app = command_group("Import and query a person's own genome.")
