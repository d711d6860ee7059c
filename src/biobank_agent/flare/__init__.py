"""A study over NVIDIA FLARE. This is transport only: the coordinator and the sites are those of `study`."""
