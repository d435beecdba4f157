"""The bulk relaxation time: how tight it is, and what it costs. Name tables or rows to run fewer.

Times are CPU seconds on one core, with compilation cached.
"""

import logging
import sys
import time
from collections import Counter
from functools import partial

import numpy as np
import pymc as pm
from scipy import linalg

import pymc_gapdiag as gd
from benchmarks import bulk_models
from benchmarks.common import QUIET, table
from benchmarks.healthy_models import HEALTHY
from tests import battery, models, sticky
from tests.running import check, sample

logging.getLogger("pymc").setLevel(logging.CRITICAL)

HEADER = ["Model", "Verdict", "Slowest function", "Bulk interval", "Upper over slowest", "Pairs"]
DISCRETE = {
    "60 predictors": partial(bulk_models.predictors, 60),
    "200 predictors": partial(bulk_models.predictors, 200),
    "16 × 16 Ising, β = 0.25": partial(models.ising, 16, 0.25),
    "10 × 10 Potts, 3 colours, β = 0.5": bulk_models.potts,
    "Bayesian network, 40 nodes": bulk_models.bayesian_network,
    "Python Gibbs step, 50 sites": bulk_models.python_gibbs,
}
LABELS = {
    "200 mixture labels": partial(bulk_models.mixture_labels, 200),
    "1,000 outlier labels": partial(bulk_models.outlier_labels, 1000),
}
#: Tuning steps and draws where the default 1,000 of each would take PyMC many minutes. Its time is
#: scaled up to the default's.
SHORTER = {
    "200 predictors": (20, 600),
    "200 mixture labels": (300, 700),
    "1,000 outlier labels": (200, 400),
}
PRODUCT_FAMILIES = (
    *("reversible", "lazy", "not reversible", "drift on a ring", "lifted walk"),
    *("periodic", "nearly periodic", "two wells", "nearly reducible", "light trap"),
)


def cpu_seconds(call):
    began = time.process_time()
    return call(), time.process_time() - began


def slowest_linear(values):
    """1/(1 − |λ|) of the slowest linear function, fitted on half the chains, read on the rest."""
    values = values[..., np.ptp(values, axis=(0, 1)) > 1e-9].astype(float)
    common = (values != np.median(values, axis=(0, 1))).mean(axis=(0, 1)) > 0.02
    if not common.any():
        return 1.0
    values = values[..., common]
    values = (values - values.mean(axis=(0, 1))) / values.std(axis=(0, 1))
    fit, held = np.array_split(values, 2)
    rows, size = np.concatenate(fit), values.shape[-1]
    lagged = np.concatenate(fit[:, 1:]).T @ np.concatenate(fit[:, :-1]) / len(rows)
    variance = rows.T @ rows / len(rows) + 1e-3 * np.eye(size)
    directions = linalg.eigh((lagged + lagged.T) / 2, variance)[1][:, [0, -1]]
    # A fit in many dimensions is noisy, so the variables and their sum compete with it.
    series = held @ np.column_stack([directions, np.ones(size), np.eye(size)])
    series -= series.mean(axis=(0, 1))
    rates = [0.0]
    for lag in (1, 2, 4):
        memory = np.abs((series[:, lag:] * series[:, :-lag]).mean(axis=(0, 1))) / series.var((0, 1))
        rates += [memory.max() ** (1 / lag)] * bool(lag == 1 or memory.max() > 0.25)
    return 1 / (1 - max(rates))


def free_values(model, idata):
    draws = [np.asarray(idata["posterior"][rv.name]) for rv in model.free_RVs]
    return np.concatenate([each.reshape(*each.shape[:2], -1) for each in draws], axis=2)


def figures(result, slowest):
    lower, upper = (
        result[f"t_rel_bulk_{end}"].item() / result.attrs["steps_per_draw"]
        for end in ("lower", "upper")
    )
    shown = f"[{lower:.3g}, {upper:.3g}]" if upper < np.inf else result.bulk_status.item()
    return result.verdict.item(), slowest, shown, upper / slowest, result.n_pairs.item()


def listed():
    cases = {"Diabetes": models.diabetes, "15 predictors": models.correlated_predictors}
    for name, build in cases.items():
        oracle = gd.from_pymc(build()[0])
        truth = gd.mixing_bounds(oracle, budget=2e7, cores=1, **QUIET)
        result = gd.mixing_bounds(oracle, method="coupling", budget=1e5, cores=1, **QUIET)
        # The lower end of t_rel, so that the ratio is not flattered.
        yield name, *figures(result, truth.t_rel_lower.item())


def by_default(cases, wanted):
    for name in [name for name in cases if any(word in name for word in wanted)] or cases:
        model, step = cases[name]()
        short = sample(model, step, draws=20, tune=20, chains=2)
        check(model, step, short, budget=500)
        gd.mixing_bounds(gd.from_pymc(model, step), method="coupling", budget=650, cores=1, **QUIET)
        tune, draws = SHORTER.get(name, (1000, 1000))
        idata, sampling = cpu_seconds(partial(sample, model, step, tune=tune, draws=draws))
        sampling *= 2000 / (tune + draws)
        result, checking = cpu_seconds(partial(check, model, step, idata))
        slowest = slowest_linear(free_values(model, idata))
        yield name.replace("_", " "), *figures(result, slowest), checking / sampling


def with_a_budget():
    for name in list(DISCRETE)[2:5]:
        model, step = DISCRETE[name]()
        idata = sample(model, step, tune=1000)
        result, seconds = cpu_seconds(
            partial(check, model, step, idata, method="coupling", budget=3e5)
        )
        yield name, *figures(result, slowest_linear(free_values(model, idata))), seconds


def mixtures():
    cases = {"500 points, overlapping": (500, 3), "5,000 points, separated": (5000, 7)}
    for name, (size, distance) in cases.items():
        data = bulk_models.clusters(size, distance)
        oracle = gd.mixture_gibbs(data, 4, alpha=1, sigma=1, sigma0=5)
        gd.mixing_bounds(oracle, method="coupling", budget=2000 * size, cores=1, **QUIET)
        idata = gd.sample_mixture(oracle, 4000, cores=1, **QUIET)
        run = idata.sel(draw=slice(999))
        result, seconds = cpu_seconds(partial(gd.check_mixing, run, cores=1, **QUIET))
        labels = np.asarray(idata["sample_stats"]["labels"])
        # The sizes of the clusters of four typical points are free of the labels' names.
        typical = [np.linalg.norm(data - data[at::4].mean(0), axis=1).argmin() for at in range(4)]
        sizes = np.stack([(labels == labels[..., [at]]).sum(axis=2) for at in typical], axis=2)
        yield name, *figures(result, slowest_linear(sizes)), seconds


def compared():
    model = bulk_models.predictors(60)[0]
    with model:
        samplers = {
            "default": None,
            "timid": pm.BinaryGibbsMetropolis([model["g"]], transit_p=0.3),
            "swaps": bulk_models.FlipsAndSwaps(model.value_vars, model.compile_logp()),
        }
    ranked = gd.compare(samplers, model=model, draws=1500, chains=2, cores=1, **QUIET)
    columns = ["rank", "verdict", "t_rel_bulk_lower", "t_rel_bulk_upper", "ess_bulk", "ranked_by"]
    yield from ranked[columns].itertuples()


def sticky_regions():
    for holding in (50, 150, 400, 2000):
        counts = Counter(sticky.outcomes(sticky.sticky_switches(holding, 0.055), 20))
        holds, wrong = counts.pop("holds", 0), counts.pop("wrong", 0)
        yield holding, holds, wrong, ", ".join(f"{n} `{cause}`" for cause, n in counts.items())


def products():
    for family in PRODUCT_FAMILIES:
        rows = [battery.product_outcome(family, seed) for seed in range(2)]
        yield family, len(rows), *np.sum(rows, axis=0).tolist()


def main(wanted):
    against = [*HEADER, "Time over `pm.sample`"]
    ranks = ["Step", "Rank", "Verdict", "Lower", "Upper", "`ess_bulk`", "`ranked_by`"]
    rows = set(wanted) - {"discrete", "labels", "healthy"}
    tables = {
        "listed": ("Listed spaces, 1e5 sweeps", HEADER, listed()),
        "discrete": ("Discrete samplers", against, by_default(DISCRETE, rows)),
        "budget": ("With a budget of 3e5", [*HEADER, "Seconds"], with_a_budget()),
        "mixtures": ("Collapsed mixtures, in draws", [*HEADER, "Seconds"], mixtures()),
        "labels": ("Labels beside NUTS", against, by_default(LABELS, rows)),
        "healthy": ("Healthy models", against, by_default(HEALTHY, rows)),
        "sticky": (
            "Sticky regions",
            ["Holding time", "Holds", "Wrong", "No bound"],
            sticky_regions(),
        ),
        "products": (
            "Products",
            ["Slow factor", "Runs", "Finite upper ends", "Misses"],
            products(),
        ),
        "compare": ("`compare` on 60 predictors", ranks, compared()),
    }
    for name in [name for name in tables if name in wanted] or tables:
        table(*tables[name])


if __name__ == "__main__":
    main(sys.argv[1:])
