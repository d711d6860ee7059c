"""The trials research agent on Flower."""
