"""Writing results, so that nothing is half-written and no file of the user's is lost."""
