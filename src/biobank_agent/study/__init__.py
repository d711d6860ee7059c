"""A question becomes an approved contract, then disclosure-controlled statistics across sites."""
