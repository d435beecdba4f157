"""The surrogates' figures beside truths that were worked out another way."""

import numpy as np
import pymc as pm

import pymc_gapdiag as gd
from benchmarks.common import QUIET, table, timed
from pymc_gapdiag import examples
from tests import models
from tests.chains import relaxation_time
from tests.conjugate import on_core, refreshed_matrix


def change_points():
    counts = {
        "coal": examples.load("coal_yearly")["count"].to_numpy(),
        "a weak change": np.random.default_rng(0).poisson(np.repeat([3, 4.5], [25, 35])),
    }
    for name, values in counts.items():
        for scale in (2.5, 5.0):
            with models.change_point(values, 1.0)[0] as model:
                result = gd.mixing_bounds(
                    gd.from_pymc(step=pm.Metropolis([model["tau"]], scaling=scale)),
                    method="exact",
                    **QUIET,
                )
            matrix, law = refreshed_matrix(values, 1.0, scale, samples=20_000)
            truths = relaxation_time(matrix), relaxation_time(on_core(matrix, law))
            yield (
                f"{name}, scale {scale}",
                truths[0],
                result.t_rel_upper.item(),
                truths[1],
                result.t_rel_core_upper.item(),
                result.n_nodes.item(),
            )


def long_run():
    """No function can be slower in the surrogate than in the real sampler."""
    with models.coal()[0] as model:
        step = pm.Metropolis([model["tau"]], scaling=5.0, tune_interval=10**9)
        idata = pm.sample(20_000, chains=2, step=step, compute_convergence_checks=False, **QUIET)
        result = gd.check_mixing(idata, step=step, method="exact", **QUIET)
    tau = np.asarray(idata["posterior"]["tau"], dtype=float)
    yield (
        "coal, scale 5",
        1 / (1 - np.corrcoef(tau[:, 1:].ravel(), tau[:, :-1].ravel())[0, 1]),
        result.t_rel_core_upper.item(),
    )


def grids():
    cases = {
        "autoregression, ρ = 0.9": (models.autoregression(0.9), 10.0),
        "autoregression, ρ = −0.8": (models.autoregression(-0.8), 5.0),
        "two-block Gibbs, ρ = 0.9, grid on x": (models.bivariate_gibbs(0.9), 1 / (1 - 0.81)),
        "Metropolis at scale 0.3": (
            models.standard_normal(lambda: pm.Metropolis(scaling=0.3)),
            28.0,
        ),
    }
    for name, (sampler, truth) in cases.items():
        oracle = gd.from_pymc(*sampler, grid={"x": 40}, reversible=True)
        result, seconds = timed(lambda oracle=oracle: gd.mixing_bounds(oracle, budget=2e5, **QUIET))
        intervals = (
            f"{result[f'{part}_lower'].item():.3g} to {result[f'{part}_upper'].item():.3g}"
            for part in ("t_rel", "surrogate_t_rel")
        )
        yield name, truth, *intervals, seconds


if __name__ == "__main__":
    table(
        "Change points against the conjugate chain",
        ["Model", "True `t_rel`", "Ours", "True, core", "Ours", "Nodes"],
        change_points(),
    )
    table(
        "Against 40,000 draws of the real sampler",
        ["Model", "1/(1 − lag-1 autocorrelation of tau)", "Ours, core"],
        long_run(),
    )
    table(
        "Grids of 40 cells, 2e5 transitions",
        ["Sampler", "True `t_rel`", "Ours", "Refined", "Seconds"],
        grids(),
    )
