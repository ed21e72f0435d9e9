"""`ptl distort`: one image, a folder or a set, to a distorted copy and its true matrices."""
