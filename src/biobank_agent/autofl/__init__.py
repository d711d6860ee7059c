"""Auto-FL: improve an NVFlare training job, and keep only the gains that are real."""
