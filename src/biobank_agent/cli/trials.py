"""`biobank-agent trials`."""

from biobank_agent.cli.output import command_group

app = command_group("Verified trial and paper evidence, and eligibility criteria that run.")
