"""Whole jobs, from the inputs that a user names to the files that they get."""
