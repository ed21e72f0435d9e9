"""The differentiable sampler and the layers built on it."""
