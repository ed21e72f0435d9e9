"""Distorting sets and files: the settings, and the jobs that apply them."""
