"""What differs between versions of ArviZ."""

import importlib
from importlib.metadata import version
from typing import Any

#: From version 1 on, ArviZ data are an ``xarray.DataTree``.
HAS_INFERENCE_DATA = version("arviz").startswith("0.")


def arviz() -> Any:
    """On first use, and without its plots where that can be: they take seconds to import."""
    return importlib.import_module("arviz" if HAS_INFERENCE_DATA else "arviz_stats")
