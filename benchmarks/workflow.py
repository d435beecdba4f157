"""The default ``check_mixing`` beside ``pm.sample(chains=4)``, both warm and on two cores."""

import sys

import pymc as pm

from benchmarks.common import sample_and_check, table, warm_up
from tests import models

CASES = {
    "Diabetes": models.diabetes,
    "15 correlated predictors": models.correlated_predictors,
    "15 correlated predictors, other data": lambda: models.correlated_predictors(seed=3),
    "15 correlated predictors, harder": models.autocorrelated_predictors,
    "Hidden group": models.hidden_group,
    "Chest clinic": models.chest_clinic,
    "Wrong target": models.wrong_target,
    "Lockstep coins": models.lockstep_coins,
    "Two change points": models.two_change_points,
    "Frozen counts": models.frozen_counts,
    "Tied total": models.tied_total,
    "Blind flips": models.blind_flips,
    "Far mode": models.far_mode,
    "Label switching": models.label_switching,
    "Hidden group, 60 noise columns": lambda: models.hidden_group(60),
    "Cold 16 × 16 Ising": models.ising,
    "Coal": models.coal,
    "Exam scores": models.exam_scores,
    "Poisson(40)": models.poisson_count,
}


def rows(wanted):
    for name, build in CASES.items():
        if wanted and not any(word in name for word in wanted):
            continue
        model, step = build()
        warm_up(model, step)
        _, result, sampling, checking = sample_and_check(model, step, seed=1)
        interval = f"{result.t_rel_lower.item():.3g} to {result.t_rel_upper.item():.3g}"
        yield name, result.verdict.item(), interval, sampling, checking, checking / sampling


if __name__ == "__main__":
    table(
        f"PyMC {pm.__version__}",
        ["Model", "Verdict", "`t_rel`", "`pm.sample`, s", "Check, s", "Ratio"],
        rows(sys.argv[1:]),
    )
