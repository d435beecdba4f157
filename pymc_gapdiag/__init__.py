"""Bounds on the relaxation time of MCMC samplers, beside ESS and R-hat."""

from typing import Any

import lazy_loader

# Names load on first use, so that the command line starts at once and a matrix needs no PyMC.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    try:
        return _load(name)
    except RuntimeError as error:
        if "no locator available" not in str(error):
            raise
        raise RuntimeError(
            "numba can write its cache neither to the install folder nor to your home folder. Set "
            "the environment variable NUMBA_CACHE_DIR to a folder that it can write to."
        ) from error
