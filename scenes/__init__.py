"""Generated photos of flat things, with known corners: for training, benchmarks and tests."""
