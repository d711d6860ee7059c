"""Auto-FL: improve an NVFlare training job, and keep only gains that are real."""
