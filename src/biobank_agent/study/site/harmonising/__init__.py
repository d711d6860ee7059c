"""A site's columns turned into the contract's fields."""
