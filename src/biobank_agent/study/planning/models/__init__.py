"""Planning with a model: one agent writes the contract, and one for each site its adapters."""
