"""`ptl compare`: many runs under one recipe, and their table."""
