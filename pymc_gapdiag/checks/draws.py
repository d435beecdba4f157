"""A run as features that are free of arbitrary labels."""

import numpy as np

from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.capabilities import integer_features
from pymc_gapdiag.oracles.subject import Subject
from pymc_gapdiag.results.findings import Draws

from .burn_in import burn_in_lengths

_FIXED_PROBES = 16


def described(subject: Subject, run: Array, *, burn_in: bool) -> Draws:
    oracle = subject.sampler
    values = oracle.features(np.concatenate(run))
    integer, constant = integer_features(oracle), _is_constant(values)
    fixed = np.zeros_like(constant)
    if np.any(constant & ~integer):
        starts = oracle.dispersed_starts(_FIXED_PROBES, np.random.default_rng(0))
        fixed = _is_constant(np.vstack([values[:1], oracle.features(starts)]))
    lengths = burn_in_lengths(subject) if burn_in else np.zeros(len(run), dtype=int)
    features = values.reshape(*run.shape[:2], -1)
    return Draws(features, oracle.feature_names, integer, constant, fixed, lengths)


def _is_constant(values: Array) -> Array:
    """Up to rounding."""
    return np.ptp(values, axis=0) <= 1e-15 * np.abs(values).max(axis=0)
