"""Homographies, random poses and the image warp."""
