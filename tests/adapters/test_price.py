"""The price of a density follows what its graph computes, and not the size of its data alone."""

import numpy as np
import pymc as pm
import pytest

from pymc_gapdiag.adapters.model.graphs import Graphs
from pymc_gapdiag.adapters.model.layout import Layout


def price(observe, size):
    with pm.Model() as model:
        observe(pm.HalfNormal("scale"), pm.Data("y", np.arange(1.0, size + 1)))
    return Graphs(model, Layout(model)).price


def normal(scale, y):
    pm.Normal("seen", 0, scale, observed=y)


def student(scale, y):
    pm.StudentT("seen", nu=scale * y, observed=y)


def garch(scale, y):
    pm.GARCH11("seen", scale, 0.3, 0.3, 1.0, observed=y.get_value())


def test_special_functions_and_loops_cost_more_than_arithmetic():
    assert 30 * price(normal, 1000) < 3 * price(student, 1000) < price(garch, 1000)


@pytest.mark.parametrize("observe", [normal, student, garch])
def test_ten_times_the_data_cost_ten_times_as_much(observe):
    assert price(observe, 10_000) / price(observe, 1000) == pytest.approx(10, rel=0.3)
