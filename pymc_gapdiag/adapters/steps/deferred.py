"""A stand-in for the function that PyMC's NUTS compiles when it is made."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pymc as pm
import pytensor

from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import Array


class DeferredGradient:
    """Compiles PyMC's ``ValueGradFunction`` on its first call, which a kernel never makes."""

    _raveled_inputs = True

    def __init__(self, model: pm.Model, variables: list, point: Mapping[str, Array]) -> None:
        self._model, self._variables, self._point = model, variables, point
        self.dtype = pytensor.config.floatX
        self._extra_vars_shared = {
            each.name: pytensor.shared(point[each.name])
            for each in model.value_vars
            if each not in variables
        }

    @cached_property
    def _real(self) -> Any:
        with clock.stopped():
            real = self._model.logp_dlogp_function(
                self._variables, ravel_inputs=True, initial_point=self._point
            )
        real._pytensor_function.trust_input = True
        return real

    def _pytensor_function(self, position: Array) -> Any:
        for name, given in self._extra_vars_shared.items():
            self._real._extra_vars_shared[name].set_value(given.get_value(borrow=True), borrow=True)
        return self._real._pytensor_function(position)
