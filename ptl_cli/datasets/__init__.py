"""Data sets: their sources, their splits and their distortion."""
