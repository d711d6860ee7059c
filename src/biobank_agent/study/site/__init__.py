"""What runs at a site: the only code that opens patient tables."""
