"""`ptl train`: from DATA to a run folder, for any kind of model."""
