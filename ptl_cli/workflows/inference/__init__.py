"""Using a trained run: `load_model`, `ptl eval`, `ptl predict` and `ptl export`."""
