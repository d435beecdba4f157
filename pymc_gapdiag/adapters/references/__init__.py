"""Kernels that a sampler is held against: a trusted one, and its own with a finer step."""
