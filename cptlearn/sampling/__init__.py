"""Arrays in, indices out: the samplers and their compiled kernels."""
