"""What users say about a model, beside its steps. Reading it needs no PyMC."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

Group = Literal["posterior", "log_likelihood"]


class Options(NamedTuple):
    """The user's choices, as for ``from_pymc``."""

    grid: Mapping[Any, Any] | None = None
    support: Mapping[Any, Any] | None = None
    exchangeable: Sequence[Any] | None = None
    reversible: bool | None = None
    var_names: Sequence[Any] | None = None
    group: Group = "posterior"
    #: Whether a table or a surrogate is wanted at all.
    listed: bool = True
