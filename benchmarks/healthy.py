"""False alarms: the default check on healthy models, five seeds each."""

import sys

import arviz as az
import numpy as np

from benchmarks.common import sample_and_check, table, warm_up
from benchmarks.healthy_models import HEALTHY

SEEDS = range(1, 6)


def passes_arviz(idata, model):
    names = [rv.name for rv in model.free_RVs]
    r_hat, ess = (
        np.concatenate([np.ravel(diagnostic(idata, var_names=names)[name]) for name in names])
        for diagnostic in (az.rhat, az.ess)
    )
    return (
        np.nanmax(r_hat) <= 1.01
        and ess.min() >= 400
        and not idata["sample_stats"]["diverging"].any()
    )


def rows(wanted):
    ratios = []
    for name in wanted or HEALTHY:
        model, step = HEALTHY[name]()
        warm_up(model, step)
        runs = [sample_and_check(model, step, seed) for seed in SEEDS]
        verdicts = np.array([result.verdict.item() for _, result, *_ in runs])
        passing = np.array([passes_arviz(idata, model) for idata, *_ in runs])
        own = [checking / sampling for *_, sampling, checking in runs]
        ratios += own
        cleared = np.count_nonzero(verdicts[passing] == "no_trap_found")
        alarms = np.count_nonzero(np.isin(verdicts, ["torpid", "biased", "slow"]))
        yield (
            name.replace("_", " "),
            int(passing.sum()),
            cleared,
            alarms,
            float(np.median(own)),
            max(own),
        )
    yield "all", "", "", "", float(np.median(ratios)), max(ratios)


if __name__ == "__main__":
    header = [
        "Model",
        "Runs that pass ArviZ",
        "Of those, `no_trap_found`",
        "`torpid`, `biased` or `slow`",
        "Time over `pm.sample`, median",
        "Worst",
    ]
    table("Healthy models", header, rows(sys.argv[1:]))
