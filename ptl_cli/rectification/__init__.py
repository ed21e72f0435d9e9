"""Straightening an image by fitting one view: to what it shows, a reference, or four corners."""
