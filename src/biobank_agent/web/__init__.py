"""Private pages on this computer: the loopback server, its guard, and the look that all pages share."""
