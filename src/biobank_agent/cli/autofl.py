"""`biobank-agent autofl`."""

from biobank_agent.cli.output import command_group

app = command_group("Improve an NVFlare training job, keeping only gains that are real.")
