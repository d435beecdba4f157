"""Bounds on the relaxation time of MCMC samplers, beside ESS and R-hat."""

import lazy_loader

# Names load on first use, so that the command line starts at once and a matrix needs no PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
