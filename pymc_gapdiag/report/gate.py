"""The pipeline gate."""

from collections.abc import Iterable
from typing import Any

import xarray as xr

from pymc_gapdiag.results.verdicts import PASSING, Verdict

from .display import as_text
from .storage import result_of


class MixingError(AssertionError):
    """The verdict did not pass. ``result`` holds the whole Dataset."""

    def __init__(self, message: str, result: xr.Dataset | None = None) -> None:
        super().__init__(message)
        self.result = result


def accepted_verdicts(allow: str | Iterable[str], strict: bool) -> set[str]:
    allowed = {allow} if isinstance(allow, str) else set(allow)
    if unknown := allowed - set(Verdict):
        raise ValueError(
            f"allow holds {unknown.pop()!r}, which is not one of {', '.join(Verdict)}."
        )
    return allowed | set(PASSING[:1] if strict else PASSING)


def assert_mixing(result: Any, *, allow: str | Iterable[str] = (), strict: bool = False) -> None:
    """Raise :class:`MixingError` unless the verdict is ``rapid`` or ``no_trap_found``.

    Parameters
    ----------
    result : xarray.Dataset or DataTree
        A result, or ``idata`` that holds one. A stored result whose draws have been sliced,
        extended or replaced since is refused with a ``ValueError``.
    allow : str or iterable of str
        Further verdicts to accept.
    strict : bool
        Do not accept ``no_trap_found``, which is no proof.

    Examples
    --------
    >>> import pymc_gapdiag as gd
    >>> result = gd.mixing_bounds(gd.from_matrix([[0.99, 0.01], [0.01, 0.99]]), progressbar=False)
    >>> result.verdict.item()
    'slow'
    >>> gd.assert_mixing(result, allow="slow")
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    accepted, found = accepted_verdicts(allow, strict), result_of(result)
    if (verdict := found["verdict"].item()) not in accepted:
        wanted = " or ".join(each for each in Verdict if each in accepted)
        raise MixingError(
            f"The mixing verdict is {verdict}, not {wanted}.\n\n{as_text(found)}", found
        )
