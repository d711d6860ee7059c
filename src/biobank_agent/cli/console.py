"""`biobank-agent serve-ui`."""

from biobank_agent.cli.output import command_group

app = command_group("")
