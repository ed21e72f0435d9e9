"""Finding the two directions in which most of a picture's lines run."""
