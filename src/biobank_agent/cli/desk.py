"""`biobank-agent desk`."""

from biobank_agent.cli.output import command_group

app = command_group("A patient's research desk: an MCP server for their agent, and a portal for them.")
