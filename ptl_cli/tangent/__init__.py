"""Tangent distances, and the classifiers that are built on them."""
