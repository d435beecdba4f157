"""A sampler's steps in alternation with a trusted kernel."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pymc_gapdiag.adapters.compiled.compound import Walker
from pymc_gapdiag.adapters.model.layout import Variable
from pymc_gapdiag.adapters.steps.frozen import Frozen
from pymc_gapdiag.adapters.steps.sampler import Sampler
from pymc_gapdiag.adapters.steps.update import Update
from pymc_gapdiag.oracles.base import ONE_STEP, Array, Oracle, Stream
from pymc_gapdiag.oracles.references import Step

from . import trusted

_NAMED_VARIABLES = 3
#: The independence sampler runs in Python, and so only once in this many alternations.
_INDEPENDENCE_PERIOD = 8
#: So do the darts, of which this many are thrown in each.
_DARTS = 12


def suspects_in(sampler: Sampler) -> SuspectSteps | None:
    suspect = [not update.preserves_target() for update in sampler.updates]
    return SuspectSteps(sampler, suspect) if any(suspect) else None


class SuspectSteps:
    def __init__(self, sampler: Sampler, suspect: list[bool]) -> None:
        self._sampler, updates = sampler, sampler.updates
        self.steps: Sequence[Step] = list(map(Step, _names(sampler), suspect, strict=True))
        doubted = [update for update, flag in zip(updates, suspect, strict=True) if flag]
        self._variables = _variables_of(doubted, sampler)
        layout = sampler.target.layout
        self.features = layout.by_feature([each in self._variables for each in layout.variables])

    def trusted_kernel(self, rows: Array, stream: Stream) -> tuple[_Trusted, Array] | None:
        tuned = trusted.tuned(self._sampler.target, self._variables, rows, stream)
        return tuned and (_Trusted(self._sampler, tuned[0]), tuned[1])


class _Trusted(NamedTuple):
    sampler: Sampler
    kernel: trusted.Trusted

    def alternated_with(self, steps: range, repeats: int) -> Oracle:
        return _Alternation(self, steps, repeats)


class _Alternation(Sampler):
    """Its state is a pair of rows: before the sampler's steps, and after them."""

    def __init__(self, pair: _Trusted, steps: range, repeats: int) -> None:
        sampler = pair.sampler
        super().__init__(sampler.target, [sampler.updates[each] for each in steps], really=True)
        self._trusted, self._repeats = pair.kernel, np.array([repeats])
        self.cost = repeats + 1

    def drive(
        self, runners: Sequence[Frozen | Walker], starts: Array, lengths: Array, stream: Stream
    ) -> Array:
        walkers = [Walker(each, stream.key()) for each in self._trusted.turns]
        trace, independence = np.empty((lengths[-1], *starts.shape)), self._trusted.independence
        darts, n_darts = itertools.cycle(self._trusted.darts), min(len(self._trusted.darts), _DARTS)
        for path, start in enumerate(starts):
            row, turns = start[1], stream.rng.permutation(len(walkers))
            for number, pair in enumerate(trace[:, path]):
                stream.spend(1)
                if independence and number % _INDEPENDENCE_PERIOD == 0:
                    row = independence.step(row, stream.rng)
                for swap in self._trusted.swaps:
                    row = swap.step(row, stream.rng)
                for dart in itertools.islice(darts, n_darts):
                    row = dart.step(row, stream.rng)
                pair[0] = walkers[turns[number % len(turns)]](row[None], ONE_STEP)[0, 0]
                row = pair[1] = super().drive(runners, pair[:1], self._repeats, stream)[0, 0]
        return trace[lengths - 1]


def _variables_of(updates: Sequence[Update], sampler: Sampler) -> list[Variable]:
    names = {variable.name for update in updates for variable in update.frozen.step.vars}
    return [each for each in sampler.target.layout.variables if each.value_name in names]


def _names(sampler: Sampler) -> list[str]:
    """Each step's class, and what tells it from others of that class."""

    def with_variables(update: Update) -> str:
        names = [each.name for each in _variables_of([update], sampler)]
        more = ", ..." * (len(names) > _NAMED_VARIABLES)
        return f"{update.frozen.name}({', '.join(names[:_NAMED_VARIABLES])}{more})"

    names = list(map(with_variables, sampler.updates))
    counts = Counter(names)
    return [
        name if counts[name] == 1 else f"{name} (step {number})"
        for number, name in enumerate(names, 1)
    ]
