"""Warping images on purpose: the poses of a data set, and `RandomHomography` for pipelines."""
