"""Bundled data, and the model that the demo runs."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike


def load(name: str) -> pd.DataFrame:
    """The "diabetes" or "coal_yearly" table. See data/CREDITS.md."""
    with (files(__package__) / "data" / f"{name}.csv").open() as table:
        return pd.read_csv(table)


def variable_selection(predictors: ArrayLike, response: ArrayLike, prior: float = 0.5) -> pm.Model:
    """Which predictors belong in a regression, with the coefficients integrated out.

    The one variable, ``g``, says for each column whether it is included. The coefficients have
    Zellner's g-prior with g = n.
    """
    table = pd.DataFrame(predictors)
    design, outcome = (
        (values - values.mean(axis=0)) / values.std(axis=0)
        for values in (table.to_numpy(float), np.asarray(response, float))
    )
    n = len(outcome)
    gram, alignment = design.T @ design / n, design.T @ outcome / n
    with pm.Model(coords={"predictor": list(table.columns)}) as model:
        g = pm.Bernoulli("g", prior, dims="predictor")
        # An excluded column gets a unit row, so that the system keeps its shape.
        system = gram * pt.outer(g, g) + pt.diag(1.0 - g)
        r_squared = (alignment * g) @ pt.linalg.solve(system, alignment * g, assume_a="pos")
        evidence = (n - 1 - g.sum()) / 2 * np.log1p(n) - (n - 1) / 2 * pt.log1p(n * (1 - r_squared))
        pm.Potential("evidence", evidence)
    return model


def diabetes() -> pm.Model:
    """Variable selection on the ten predictors of the diabetes data."""
    table = load("diabetes")
    return variable_selection(table.drop(columns="y"), table["y"])
