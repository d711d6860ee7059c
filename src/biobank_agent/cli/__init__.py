"""The command line: one thin file per command group. Heavy libraries load only when a command runs."""
