"""Public evidence on trials, verified before it is shown. Nothing here has a path to patient data."""
