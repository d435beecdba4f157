"""Steps of a user's own whose faults move no single mean or variance by much."""

import math

import numpy as np
import pymc as pm
import pytest
from pymc.step_methods.arraystep import ArrayStep
from scipy.special import logit, ndtri

from tests.running import check, sample


class Redraw(ArrayStep):
    def __init__(self, variable, draw):
        super().__init__([pm.modelcontext(None).rvs_to_values[variable]], [])
        self.draw = draw

    def astep(self, current):
        data = self.draw(current.data, self.rng).astype(current.data.dtype)
        return current._replace(data=data), []


def checked(draw, size, distribution=pm.Normal, **parameters):
    with pm.Model() as model:
        step = Redraw(distribution("x", shape=size, **parameters), draw)
    return check(model, step, sample(model, step, tune=50, draws=1000))


def hole(x, rng):
    new = rng.normal(size=1)
    return new + 0.15 * (np.abs(new - 0.45) < 0.15) * np.sign(new - 0.45)


def clipped(x, rng):
    return ndtri(0.985 * rng.random(1))


def shared_noise(x, rng):
    return 0.95**0.5 * rng.normal(size=len(x)) + 0.05**0.5 * rng.normal()


def flipping_product(chance):
    def draw(x, rng):
        new = rng.normal(size=len(x))
        if ((new.prod() >= 0) != (x.prod() >= 0)) != (rng.random() < chance):
            new[0] *= -1
        return new

    return draw


def flipping_agreement(x, rng):
    new = rng.integers(2, size=len(x))
    new[3] = (x[3] + x[20] + new[20] + (rng.random() < 0.003)) % 2
    return new


@pytest.mark.parametrize("draw", [hole, clipped])
def test_values_that_a_step_avoids_convict_it(draw):
    result = checked(draw, 1)
    assert (result.verdict, result.biased_variable) == ("biased", "x[0]")


@pytest.mark.parametrize("size", [1, 3])
def test_draws_without_tails_are_not_called_too_wide(size):
    # Their variance is 2.8² / 3 = 2.6, and that of the posterior is 3.
    result = checked(lambda x, rng: rng.uniform(-2.8, 2.8, size), size, pm.StudentT, nu=3)
    assert result.verdict == "biased"
    assert "it avoids values of x[" in result.reason.item()


def test_bounded_draws_that_are_too_wide_are_called_so():
    # Their variance is 1/8, and that of the posterior is 1/12.
    result = checked(lambda x, rng: logit(rng.beta(0.5, 0.5, 1)), 1, pm.Uniform)
    assert result.bias_direction == "spread too wide"


@pytest.mark.parametrize("size", [20, 80])
def test_one_uniform_for_all_acceptances_convicts_a_step(size):
    def sweep(x, rng):
        new = x + 2 * rng.normal(size=size)
        return np.where(np.log(rng.random()) < (x**2 - new**2) / 2, new, x)

    result = checked(sweep, size)
    assert result.verdict == "biased"
    assert result.bias_direction.item().endswith(("correlation too high", "density too wide"))


def test_noise_that_all_elements_share_convicts_a_step():
    result = checked(shared_noise, 50)
    assert "correlation of the elements of x too high" in result.reason.item()


@pytest.mark.slow
def test_a_conserved_sign_gets_neither_a_pass_nor_a_bound():
    result = checked(flipping_product(0), 3)
    assert result.verdict not in ("no_trap_found", "rapid")
    assert result.t_rel_bulk_upper == math.inf


def test_slow_interactions_are_named():
    pair = checked(flipping_agreement, 30, pm.Bernoulli, p=0.5)
    assert "interaction of x[3] and x[20]" in pair.reason.item()
    triple = checked(flipping_product(0.005), 3)
    assert "interaction of x[0] and x[1] and x[2]" in triple.reason.item()


def test_a_sign_that_flips_freely_passes():
    result = checked(flipping_product(0.5), 3)
    assert result.verdict == "no_trap_found"


def test_a_run_of_one_draw_is_too_short():
    with pm.Model() as model:
        step = Redraw(pm.Normal("x", shape=2), lambda x, rng: rng.normal(size=2))
    result = check(model, step, sample(model, step, tune=5, draws=1, chains=1))
    assert result.verdict == "unconverged"
    assert "only 1 draw" in result.reason.item()
