"""What the names on a command line mean: every command gets its images from a `Collection`."""
