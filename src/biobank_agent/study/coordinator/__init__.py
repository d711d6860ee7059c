"""The state machine of a study, and its run folder."""
