"""Data drawn from the mixture model itself."""

import numpy as np

from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.inputs.validation import positive_number, whole_number


def mixture_data(
    n: int,
    k: int,
    d: int,
    *,
    alpha: float,
    sigma: float,
    sigma0: float,
    random_seed: int | np.random.Generator | None = None,
) -> tuple[Array, Array]:
    """Draw weights, means and then n points in d dimensions, from the model of ``mixture_gibbs``.

    Returns
    -------
    data : numpy.ndarray
        The points, with shape (n, d).
    labels : numpy.ndarray
        The component that each came from.
    """
    n, k, d = whole_number(n, "n"), whole_number(k, "k"), whole_number(d, "d")
    rng = np.random.default_rng(random_seed)
    labels = rng.choice(k, n, p=rng.dirichlet(np.full(k, positive_number(alpha, "alpha"))))
    means = rng.normal(0, positive_number(sigma0, "sigma0"), (k, d))
    return means[labels] + rng.normal(0, positive_number(sigma, "sigma"), (n, d)), labels
