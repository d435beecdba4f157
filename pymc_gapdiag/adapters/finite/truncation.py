"""Which states of a discrete model to list: all, those of ``support=``, or an automatic cut."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from pymc_gapdiag.adapters.model.box import Box
from pymc_gapdiag.adapters.model.target import Target
from pymc_gapdiag.oracles.base import MAX_DENSE, MAX_LISTED, Array
from pymc_gapdiag.oracles.inputs.validation import float_array
from pymc_gapdiag.oracles.subject import Cut

from .tabulated import Listing, Table

#: An automatic cut leaves out at most this much at each end of each count.
_TAIL = 1e-9
_GENEROUS_SIZE = 2**13
_MAX_CUT_SIZE = 2**18
_PROBES, _LINE_PROBES = 200, 2**12
#: A rim this many nats under the least likely listed state is as good as none.
_NEGLIGIBLE_DEPTH = 32.0


class Plan(NamedTuple):
    listing: Listing
    #: The fields of a ``Kernel`` that tell of a cut.
    cut: Mapping[str, Any] = {}


def read_support(support: Mapping[Any, Any] | None, target: Target) -> dict[int, Array]:
    """The user's values for each column."""
    if support is not None and not isinstance(support, Mapping):
        raise TypeError('support must map variable names to values, such as {"n": range(60)}.')
    allowed = {}
    for name, given in (support or {}).items():
        variable = target.layout.named(name, "support")
        if not variable.integer:
            raise ValueError(
                f"support names {variable.name}, which is continuous. Use grid= for it."
            )
        if isinstance(given, range) and abs(given.stop - given.start) > MAX_LISTED:
            raise ValueError(
                f"The support of {variable.name} is too large: at most {MAX_LISTED:,} states can be"
                " listed."
            )
        values = np.unique(
            float_array(
                sorted(given) if isinstance(given, set) else given,
                f"The support of {variable.name}",
            )
        )
        if (
            (not np.ndim(given) and not isinstance(given, set))
            or not len(values)
            or not np.all(values % 1 == 0)
        ):
            raise ValueError(
                f"The support of {variable.name} must be a collection of whole numbers, such as"
                " range(60)."
            )
        for column in variable.positions:
            allowed[column] = values[
                (values >= target.limits.low[column]) & (values <= target.limits.high[column])
            ]
            if not len(allowed[column]):
                raise ValueError(
                    f"The support given for {variable.name} holds no value that it can take."
                )
    return allowed


def stated_box(target: Target, allowed: Mapping[int, Array]) -> Box:
    low, high = (limit.copy() for limit in target.limits)
    for column, values in allowed.items():
        low[column], high[column] = values[0], values[-1]
    return Box(low, high)


def excluded(points: Array, allowed: Mapping[int, Array]) -> Array:
    result = np.zeros(len(points), dtype=bool)
    for column, values in allowed.items():
        result |= ~np.isin(points[:, column], values)
    return result


def describe_cut(
    target: Target, box: Box, columns: Array, left_out: float, given: bool
) -> dict[str, Any]:
    """The fields of a ``Kernel`` that say where a space was cut."""
    ranges = [
        f"{each.name} from {box.low[own].min():.0f} to {box.high[own].max():.0f}"
        for each in target.layout.variables
        if len(own := np.intersect1d(each.positions, columns))
    ]
    where = ", ".join(ranges)
    note = (
        f"The space was cut to {where}, which leaves out an estimated {left_out:z.1e} of the "
        "mass; the figures are of the draws within."
    )
    return {
        "cut": Cut(left_out, "support=" if given else None),
        "notes": (note,),
        "details": {"cut": where, "mass_left_out": left_out},
    }


class Truncation:
    def __init__(self, target: Target, cores: int) -> None:
        self._target, self._cores = target, cores

    def plan(self, allowed: Mapping[int, Array]) -> Plan | None:
        """None if the space is too large."""
        limits, stated = self._target.limits, stated_box(self._target, allowed)
        wide = self._explore(stated) if stated.size == np.inf else self._table(stated)
        if wide is None:
            return None
        box = self._trim(wide.cleaned(), stated)
        gaps = any(len(values) < box.shape[column] for column, values in allowed.items())
        if box.size == limits.size and not gaps:
            self._target.require_defined(wide.values, box.decode)
            return Plan(Listing(wide))
        points = box.decode(np.arange(box.size))
        values = np.where(excluded(points, allowed), -np.inf, wide.values[wide.box.encode(points)])
        self._target.require_defined(values, box.decode)
        if values.max() == -np.inf:
            raise ValueError("The log density is -inf at every state of the given support.")
        table = Table(box, values)
        surroundings, widest = self._surroundings(
            table, MAX_DENSE if stated.size == np.inf else _MAX_CUT_SIZE
        )
        tables = (wide, widest, self._everywhere(limits) if allowed else None)
        total = max(logsumexp(each.cleaned().values) for each in tables if each)
        left_out = max(-float(np.expm1(logsumexp(values) - total)), 0.0)
        narrowed = np.union1d(
            list(allowed), np.flatnonzero(np.isinf(limits.high - limits.low))
        ).astype(int)
        return Plan(
            Listing(table, True, surroundings),
            describe_cut(self._target, box, narrowed, left_out, bool(allowed)),
        )

    def _everywhere(self, limits: Box) -> Table | None:
        """A table of all the mass, if there is room for one, whatever ``support=`` says."""
        return (
            self._explore(limits) if limits.size == np.inf else self._table(limits, _MAX_CUT_SIZE)
        )

    def _table(self, box: Box, most: int = MAX_LISTED) -> Table | None:
        if box.size > most:
            return None
        return Table(box, self._target.density.tabulate(box.decode, int(box.size), self._cores))

    def _explore(self, stated: Box) -> Table | None:
        """A table that reaches far past the run, the prior's draws, and its own mass."""
        target, open_ended = self._target, np.isinf(stated.high - stated.low)
        if (
            Box(stated.low[~open_ended], stated.high[~open_ended]).size * 4 ** int(open_ended.sum())
            > _MAX_CUT_SIZE
        ):
            return None
        probes = target.starts.draw(_PROBES, np.random.default_rng(0), target.log_density)
        probes = np.vstack([probes, *self._lines(probes, np.flatnonzero(open_ended), stated)])
        heights = target.log_density(probes)
        seen = probes[heights > heights.max() - 25]
        seen = seen if target.run is None else np.vstack([seen, *target.run])
        box = Box(
            np.where(open_ended, seen.min(axis=0), stated.low),
            np.where(open_ended, seen.max(axis=0), stated.high),
        )
        while (
            wider := box.widened(open_ended * (box.shape // 4 + 2), stated)
        ).size <= _GENEROUS_SIZE:
            box = wider
        while table := self._table(box, _MAX_CUT_SIZE):
            values = table.cleaned().values
            rim = values[box.rim(stated)]
            # The factor allows for a tail that falls no faster than a power.
            if logsumexp(rim) + np.log(box.shape.max()) < logsumexp(values) + np.log(_TAIL):
                return table
            box = box.widened(open_ended * (box.shape // 2 + 2), stated)
        return None

    def _lines(self, probes: Array, columns: Array, stated: Box) -> Iterator[Array]:
        """Along each count from the anchor, to well past the probes: a far mode may lie between."""
        reach = Box(probes.min(axis=0), probes.max(axis=0))
        reach = reach.widened(reach.high - reach.low, stated)
        for column in columns:
            values = np.linspace(reach.low[column], reach.high[column], _LINE_PROBES)
            values = np.unique(values.round())
            line = np.tile(self._target.anchor, (len(values), 1))
            line[:, column] = values
            yield line

    def _trim(self, wide: Table, stated: Box) -> Box:
        """Drop the negligible tails of the open-ended counts, but nothing that the run visited."""
        low, high = wide.box.low.copy(), wide.box.high.copy()
        open_ended = np.flatnonzero(np.isinf(stated.high - stated.low))
        for column in open_ended:
            mass = np.exp(wide.values - logsumexp(wide.values)).reshape(wide.box.shape)
            marginal = np.moveaxis(mass, column, 0).reshape(mass.shape[column], -1).sum(axis=1)
            low[column] += np.searchsorted(marginal.cumsum(), _TAIL)
            high[column] -= np.searchsorted(marginal[::-1].cumsum(), _TAIL)
            if (run := self._target.run) is not None:
                low[column] = min(low[column], run[..., column].min())
                high[column] = max(high[column], run[..., column].max())
        return Box(low, high)

    def _surroundings(self, table: Table, most: int) -> tuple[Table | None, Table | None]:
        """A table on which excursions can be solved exactly, and the widest one that was tried."""
        box, limits, widest = table.box, self._target.limits, None
        floor = table.values[table.values > -np.inf].min() - _NEGLIGIBLE_DEPTH
        while wider := self._table(box := box.widened(box.shape // 2 + 2, limits), most):
            widest, most = wider.cleaned(), MAX_DENSE
            if widest.values[box.rim(limits)].max(initial=-np.inf) < floor:
                return widest, widest
        return None, widest
