"""Laying an image on a reference: rough starts, the fit, and the check of its result."""
