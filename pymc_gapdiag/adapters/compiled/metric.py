"""Mass matrices, all in one form, and their estimates from a chain's draws.

The inverse mass matrix is L Lᵀ, with L = diag(scale)·(I + Uᵀ diag(stretch) U) and orthonormal rows
in U. It is diagonal where U has no rows, and dense where U is square.
"""

from typing import NamedTuple

import numpy as np

from pymc_gapdiag.oracles.base import Array

_RIDGE = 1e-8


class Metric(NamedTuple):
    scale: Array
    basis: Array
    stretch: Array

    @classmethod
    def diagonal(cls, variances: Array) -> Metric:
        return cls.low_rank(variances, np.empty((0, len(variances))), np.empty(0))

    @classmethod
    def low_rank(cls, variances: Array, basis: Array, eigenvalues: Array) -> Metric:
        """After scaling by ``variances``, the variance along each row of ``basis`` is given."""
        return cls(
            np.sqrt(variances, dtype=float),
            np.ascontiguousarray(basis, dtype=float),
            np.sqrt(eigenvalues) - 1,
        )

    @classmethod
    def dense(cls, covariance: Array) -> Metric:
        variances = np.diag(covariance)
        values, vectors = np.linalg.eigh(covariance / np.sqrt(np.outer(variances, variances)))
        return cls.low_rank(variances, vectors.T, np.maximum(values, np.finfo(float).eps))

    def taken(self, order: Array) -> Metric:
        """For the same coordinates in another order."""
        return Metric(self.scale[order], np.ascontiguousarray(self.basis[:, order]), self.stretch)

    def stretched(self, vector: Array, power: int) -> Array:
        """(I + Uᵀ diag(stretch) U) to some power, times a vector."""
        return vector + (self.basis @ vector * ((1 + self.stretch) ** power - 1)) @ self.basis


def identity(draws: Array) -> Metric:
    return Metric.diagonal(np.ones(draws.shape[1]))


def of_variances(draws: Array) -> Metric:
    return Metric.diagonal(_variances(draws))


def of_covariance(draws: Array) -> Metric:
    return Metric.dense(np.atleast_2d(np.cov(draws.T)) + np.diag(_RIDGE * _variances(draws)))


def fisher_diagonal(draws: Array, gradients: Array) -> Metric:
    """nutpie's default: the scales at which draws and gradients have equal variances."""
    return Metric.diagonal(np.sqrt(_variances(draws) / _variances(gradients)))


def fisher_low_rank(draws: Array, gradients: Array, ridge: float, cutoff: float) -> Metric:
    """nutpie's low-rank form: Σ with Σ·cov(gradients)·Σ = cov(draws), where it is far from 1.

    Σ is found after the diagonal scaling, within the span of the draws and the gradients.
    """
    scale = fisher_diagonal(draws, gradients).scale
    sides = [each - each.mean(axis=0) for each in (draws / scale, gradients * scale)]
    span = np.linalg.qr(np.vstack(sides).T)[0]
    of_draws, of_gradients = (
        (each @ span).T @ (each @ span) + ridge * np.eye(span.shape[1]) for each in sides
    )
    root, inverse_root = _power(of_gradients, 0.5), _power(of_gradients, -0.5)
    values, vectors = np.linalg.eigh(
        inverse_root @ _power(root @ of_draws @ root, 0.5) @ inverse_root
    )
    kept = (values > cutoff) | ((values > 0) & (values < 1 / cutoff))
    return Metric.low_rank(scale**2, (span @ vectors[:, kept]).T, values[kept])


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, np.finfo(float).tiny) ** exponent @ vectors.T


def _variances(draws: Array) -> Array:
    variances = draws.var(axis=0)
    return np.where(variances > 0, variances, 1.0)
