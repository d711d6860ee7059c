"""What a site's tables hold, said so that no person shows."""
