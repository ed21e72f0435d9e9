"""Models, recipes and the training loop."""
