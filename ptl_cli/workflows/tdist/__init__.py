"""`ptl tdist`: for a pair, for a sweep, and for sets of images."""
