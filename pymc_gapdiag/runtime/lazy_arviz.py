"""ArviZ takes seconds to import, and many calls never need it."""

import importlib
from typing import Any


def arviz() -> Any:
    """Its statistics, without its plots."""
    return importlib.import_module("arviz_stats")
