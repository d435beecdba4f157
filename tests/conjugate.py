"""The change-point model's refreshed chain, from its conjugate posterior and plain Monte Carlo."""

import numpy as np
from scipy import special


def refreshed_matrix(counts, rate, scale, samples=3000):
    """Draw both rates given tau, then take one rounded Metropolis step in tau. Returns P and π."""
    rng, days = np.random.default_rng(0), np.arange(1, len(counts))
    early, late = np.cumsum(counts)[:-1], counts.sum() - np.cumsum(counts)[:-1]
    shapes, rates = np.array([early, late]) + 1, np.array([days, len(counts) - days]) + rate
    law = special.softmax((special.gammaln(shapes) - shapes * np.log(rates)).sum(axis=0))
    jumps = np.abs(days - days[:, None])
    matrix = special.ndtr((0.5 - jumps) / scale) - special.ndtr((-0.5 - jumps) / scale)
    for state in range(len(days)):
        first, second = rng.gamma(shapes[:, [state]], 1 / rates[:, [state]], (2, samples))[
            ..., None
        ]
        logp = early * np.log(first / second) - days * (first - second)
        matrix[state] *= np.exp(np.minimum(logp - logp[:, [state]], 0)).mean(axis=0)
    # The downhill rate of each pair is the one that sampling estimates poorly.
    flow = np.where(law[:, None] < law, law[:, None] * matrix, (law[:, None] * matrix).T)
    np.fill_diagonal(flow, 0)
    matrix = flow / law[:, None]
    return matrix + np.diag(1 - matrix.sum(axis=1)), law


def on_core(matrix, law):
    order = np.argsort(law)
    out = order[np.cumsum(law[order]) <= 1e-3]
    core = np.setdiff1d(order, out)
    excursions = np.linalg.solve(
        np.eye(len(out)) - matrix[np.ix_(out, out)], matrix[np.ix_(out, core)]
    )
    return matrix[np.ix_(core, core)] + matrix[np.ix_(core, out)] @ excursions
