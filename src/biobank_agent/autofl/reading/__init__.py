"""What a job does, read from its source. Nothing here imports or runs it."""
