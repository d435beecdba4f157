"""``var_names=`` and ``group="log_likelihood"``: what is judged in place of the free variables."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import join_nonshared_inputs

from pymc_gapdiag.adapters.compat import LOCK
from pymc_gapdiag.oracles.base import Array

from .layout import Layout, Values, as_tensor, element_names, flatten, with_data_fixed

#: Each column costs an R-hat and an ESS, so beyond this many observations neighbours are added up.
MAX_POINTS = 500


class Compiled:
    """Expressions of the value variables, flat and side by side, for a batch of rows."""

    def __init__(self, model: pm.Model, layout: Layout, graphs: list) -> None:
        point = layout.point(layout.initial)
        graphs = with_data_fixed([as_tensor(each) for each in graphs])
        outputs, row = join_nonshared_inputs(point, graphs, model.value_vars)
        self._function, self._dtype = (
            pm.compile([row], outputs, on_unused_input="ignore"),
            row.dtype,
        )
        self.examples = [
            np.array(each) for each in self._function(layout.initial.astype(row.dtype))
        ]

    def __call__(self, rows: Array) -> Array:
        values = np.full((len(rows), sum(each.size for each in self.examples)), np.nan)
        with LOCK, np.errstate(all="ignore"):
            for number, row in enumerate(np.array(rows, dtype=self._dtype, order="C")):
                # The search tries states where a matrix cannot be factored.
                with contextlib.suppress(np.linalg.LinAlgError):
                    values[number] = np.concatenate(self._function(row), axis=None)
        return values


class Named:
    """Free variables and Deterministics."""

    def __init__(
        self,
        model: pm.Model,
        layout: Layout,
        var_names: Sequence[Any],
        elements: Mapping[str, list[str]],
        shown: Callable[[Array], Values],
    ) -> None:
        """``shown`` gives the variables of ``elements``, and so these need no compiling."""
        wanted = _checked_names(model, var_names)
        self.label = ", ".join(wanted)
        self._shown, self._at_hand = shown, [name for name in wanted if name in elements]
        self.names = [element for name in self._at_hand for element in elements[name]]
        self._derived = None
        if derived := [name for name in wanted if name not in elements]:
            graphs = model.replace_rvs_by_values([model[name] for name in derived])
            self._derived = Compiled(model, layout, graphs)
            for name, example in zip(derived, self._derived.examples, strict=True):
                self.names += element_names(model, name, example.shape)
        sizes = [len(elements[name]) for name in self._at_hand]
        sizes += [each.size for each in self._derived.examples] if self._derived else []
        kinds = [np.dtype(model[name].dtype).kind for name in (*self._at_hand, *derived)]
        self.integer = np.repeat([kind in "iub" for kind in kinds], sizes)

    def __call__(self, rows: Array) -> Array:
        shown = self._shown(rows) if self._at_hand else {}
        values = {name: shown[name] for name in self._at_hand}
        return flatten(values | ({"": self._derived(rows)} if self._derived else {}))


def _checked_names(model: pm.Model, var_names: Any) -> list[str]:
    given = var_names if isinstance(var_names, list | tuple | set | np.ndarray) else [var_names]
    wanted = list(dict.fromkeys(str(getattr(each, "name", each)) for each in given))
    known = [each.name for each in (*model.free_RVs, *model.deterministics)]
    if not wanted:
        raise ValueError("var_names is empty. Leave it out to judge every free variable.")
    if unknown := [name for name in wanted if name not in known]:
        raise ValueError(
            f"var_names names {unknown[0]!r}, which is neither a free variable nor a "
            f"Deterministic. The model has: {', '.join(known)}."
        )
    return wanted


def likelihood_obstacle(model: pm.Model) -> str | None:
    if model.potentials:
        return f"the Potential {model.potentials[0].name} may be part of the likelihood"
    return None if model.observed_RVs else "nothing is observed"


class LogLikelihood:
    """Of each observation. No symmetry of the likelihood changes it."""

    label = "the pointwise log likelihood"

    def __init__(self, model: pm.Model, layout: Layout) -> None:
        if cause := likelihood_obstacle(model):
            raise ValueError(
                f'group="log_likelihood" does not apply, as {cause}. Name the quantities to judge '
                "with var_names=."
            )
        terms = [as_tensor(each) for each in model.logp(model.observed_RVs, sum=False)]
        self._points = Compiled(model, layout, [pt.atleast_1d(each) for each in terms])
        names = [
            f"log p({element})"
            for rv, example in zip(model.observed_RVs, self._points.examples, strict=True)
            for element in element_names(model, rv.name, example.shape)
        ]
        block = math.ceil(len(names) / MAX_POINTS)
        self._firsts = np.arange(0, len(names), block)
        self.names = [name + " + ..." * (block > 1) for name in names[::block]]
        self.integer = np.zeros(len(self.names), dtype=bool)
        # With equal weights, what one observation gains could cancel what its neighbour loses.
        self._weights = 1 + (block > 1) * np.random.default_rng(0).uniform(-1, 1, len(names))

    def __call__(self, rows: Array) -> Array:
        pieces = np.array_split(rows, len(rows) // 256 + 1)
        weighted = (self._points(each) * self._weights for each in pieces)
        return np.vstack([np.add.reduceat(each, self._firsts, 1) for each in weighted])
