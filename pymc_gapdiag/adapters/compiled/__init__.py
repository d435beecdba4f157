"""Compiled kernels of PyMC's steps, and their exact rows."""
