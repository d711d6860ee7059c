"""Public reference data, converted once and stored with its version and checksum."""
