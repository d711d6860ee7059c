"""The patient's pages. They approve, set up and watch; they never start an agent."""
