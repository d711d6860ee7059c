"""`biobank-agent federation`."""

from biobank_agent.cli.output import command_group

app = command_group("Set up and try an NVIDIA FLARE federation.")
