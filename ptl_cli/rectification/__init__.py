"""Laying an image on a reference, or on four corners, by fitting one view."""
