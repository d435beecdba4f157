"""Bambi's posterior, to and from the free variables of its PyMC model.

Bambi samples with centred predictors and standardized group effects. Afterwards it moves each
intercept to where the predictors are zero, drops the ``_offset`` variables, and reorders the axes.
"""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pymc_gapdiag.adapters.compat import LOCK
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.record import Record

from .layout import Layout, Values, batched, element_names

_NO_DENSITY = (
    "The sample_stats of idata lack the log density, so Bambi's draws cannot be held against the "
    "model. Pass the whole result of fit."
)


def is_bambi(model: Any) -> bool:
    """Whoever has such a model has imported Bambi, so we need not."""
    return "bambi" in sys.modules and isinstance(model, sys.modules["bambi"].Model)


def pymc_model_of(model: Any) -> Any:
    if not model.built:
        model.build()
    return model.backend.model


class _Centring(NamedTuple):
    coefficients: list[str]
    #: Of the columns of the design matrix.
    means: Array

    def shift(self, values: Values, intercept: Array) -> Array:
        """A categorical response has an intercept, and coefficients, for each level."""
        shape = (len(intercept), -1, int(np.prod(intercept.shape[1:])))
        stacked = np.concatenate([values[name].reshape(shape) for name in self.coefficients], 1)
        return (self.means @ stacked).reshape(intercept.shape)


class BambiFit:
    """Values have the batch as their first axis."""

    def __init__(self, fit: Any, layout: Layout) -> None:
        model = pymc_model_of(fit)
        self._centrings: dict[str, _Centring] = {}
        #: By offset: the group effect, and the sd that it is the offset times.
        self._offsets: dict[str, tuple[str, str]] = {}
        for built in fit.backend.distributional_components.values():
            self._read_component(built, model)
        self._types = {each.name: each.dtype for each in layout.variables}
        #: What Bambi shows for each free variable.
        self._shown = [self._offsets.get(name, (name,))[0] for name in self._types]
        coefficients = [name for each in self._centrings.values() for name in each.coefficients]
        self._derived = [name for name in (*self._shown, *coefficients) if name not in self._types]
        self._derive = batched(model.free_RVs, [model[name] for name in self._derived])
        self._axes = {name: _axes(model, name) for name in model.named_vars}
        #: By variable, the names of its elements.
        self.elements = {
            name: element_names(model, name, each.user_shape, self._axes[name])
            for name, each in zip(self._shown, layout.variables, strict=True)
        }

    def _read_component(self, built: Any, model: Any) -> None:
        component = built.component
        if (design := built.design_matrix_without_intercept) is not None:
            names = [_name(term) for term in component.common_terms.values()]
            self._centrings[_name(component.intercept_term)] = _Centring(names, design.mean(axis=0))
        for term in component.group_specific_terms.values():
            if (offset := f"{_name(term)}_offset") in model.named_vars:
                sd = f"{_name(term)}_{term.hyperprior_alias.get('sigma', 'sigma')}"
                self._offsets[offset] = _name(term), sd

    def shown(self, free: Values) -> Values:
        """As in Bambi's posterior."""
        with LOCK, np.errstate(all="ignore"):
            derived = self._derive(*(np.asarray(free[name], t) for name, t in self._types.items()))
            values = free | dict(zip(self._derived, derived, strict=True))
            for name, centring in self._centrings.items():
                values[name] = values[name] - centring.shift(values, values[name])
        return {name: _reordered(values[name], self._axes[name]) for name in self._shown}

    def free(self, draws: Mapping[str, Array]) -> Values:
        """From Bambi's posterior."""
        needed = [*self._shown, *self._derived, *(sd for _, sd in self._offsets.values())]
        if missing := [name for name in needed if name not in draws]:
            raise ValueError(
                f"idata does not fit the model: its posterior has no variable {missing[0]}. It may "
                "be another model's fit. If not, fit it again with omit_offsets=False."
            )
        try:
            values = {
                name: _reordered(values, np.argsort(self._axes.get(name, ())))
                for name, values in draws.items()
            }
            for name, centring in self._centrings.items():
                values[name] = values[name] + centring.shift(values, values[name])
            for offset, (effect, sd) in self._offsets.items():
                values.setdefault(offset, values[effect] / values[sd][:, None])
        except ValueError as error:
            raise ValueError(
                "idata does not fit the model: its terms have other shapes than the model's."
            ) from error
        return values

    def restored(self, record: Record) -> Record:
        """The run as the sampler made it. ``run_fit`` then holds it against the density."""
        attributes = dict(record.attributes)
        if attributes.pop("modeling_interface", None) != "bambi":
            return record
        if "diverging" in record.statistics and "lp" not in record.statistics:
            raise ValueError(_NO_DENSITY)
        free = self.free({name: np.concatenate(each) for name, each in record.draws.items()})
        size = record.n_chains, record.n_draws
        draws = {name: each.reshape(*size, *each.shape[1:]) for name, each in free.items()}
        return record._replace(draws=draws, attributes=attributes)


def _name(term: Any) -> str:
    return term.alias or term.name


def _axes(model: Any, name: str) -> list[int]:
    """Bambi's order of a variable's axes: that of the model's coords, with the groups last."""
    dims, coords = model.named_vars_to_dims.get(name, ()), list(model.coords)
    places = [(dim.endswith("__factor_dim"), coords.index(dim)) for dim in dims]
    return sorted(range(len(dims)), key=places.__getitem__)


def _reordered(values: Array, axes: Any) -> Array:
    return values.transpose(0, *(1 + axis for axis in axes)) if len(axes) > 1 else values
