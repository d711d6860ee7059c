"""A person's genome, indexed on their own machine. `biobank_agent.genome.api` is the public face."""
