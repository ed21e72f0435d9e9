"""`ptl adapt`: a layer in front of a model that exists already, and what it is worth."""
