"""Research on patient data that never leaves its owner."""

__version__ = "0.2.0"
