"""A run's transitions, each paired with the kernel that is supposed to have made it."""

from collections.abc import Iterator, Sequence

import numpy as np

from pymc_gapdiag.oracles.base import LOST, Array
from pymc_gapdiag.oracles.record import Transitions
from pymc_gapdiag.oracles.subject import Kernel, Subject
from pymc_gapdiag.results.verdicts import Scope

from .sampler import Sampler


def recorded_transitions(
    subject: Subject, samplers: Sequence[Sampler], known: Sequence[Sequence[bool]], thinning: int
) -> Iterator[Transitions]:
    """Each chain against its own sampler, or else against each step whose tuning is ``known``."""
    run, kernels = subject.run, dict(zip(dict.fromkeys(samplers), subject.kernels, strict=False))
    assert run is not None
    for chain, (sampler, rows) in enumerate(zip(samplers, run, strict=True)):
        if not all(known[chain]):
            yield from _step_by_step(sampler, rows, known[chain]) if thinning == 1 else ()
        elif kernels and subject.scope is Scope.SAMPLER and not subject.is_cut:
            yield _on_table(kernels[sampler], chain, thinning)
        else:
            yield Transitions(sampler, rows[:-1], rows[1:], thinning)


def _on_table(kernel: Kernel, chain: int, thinning: int) -> Transitions:
    assert kernel.run is not None
    states = kernel.run[chain]
    if np.any(states == LOST):
        raise ValueError("idata does not fit the model: some of its draws have zero probability.")
    return Transitions(kernel.base, states[:-1], states[1:], thinning)


def _step_by_step(sampler: Sampler, rows: Array, known: Sequence[bool]) -> Iterator[Transitions]:
    """The point between two steps can be rebuilt unless they share a variable."""
    if np.bincount(np.concatenate([each.columns for each in sampler.updates])).max() > 1:
        return
    before = rows[:-1]
    for update, usable in zip(sampler.updates, known, strict=True):
        after = before.copy()
        after[:, update.columns] = rows[1:, update.columns]
        if usable:
            yield Transitions(Sampler(sampler.target, [update], really=True), before, after, 1)
        before = after
