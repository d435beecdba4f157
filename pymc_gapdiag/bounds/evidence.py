"""What is known about one chain, and what follows from it.

``t_rel`` is the absolute relaxation time of a reversible chain and the Poincaré time 1/γ of any
other. ``tau`` is the worst integrated autocorrelation time of any function, in draws. The burn-in
is the length of a warm-up, fixed or random, that leaves every start within ¼ of π. It is at most
``t_mix``, and far less for a nearly periodic chain, whose averages do not suffer.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

Array = NDArray[Any]
Defect = Literal["reducible", "periodic"]

#: The chance that a start may have to miss an :class:`Arrival`, out of the ¼ that mixing allows.
LATE = 0.2


@dataclass(frozen=True)
class Bounds:
    """Intervals for one chain. The defaults hold for every chain."""

    t_rel_lower: float = 0.5
    t_rel_upper: float = math.inf
    poincare_lower: float = 0.5
    poincare_upper: float = math.inf
    #: On 1/(1 − σ), σ being the second singular value.
    singular_upper: float = math.inf
    t_mix_lower: float = 0.0
    t_mix_upper: float = math.inf
    tau_lower: float = 0.0
    tau_upper: float = math.inf
    burn_in_upper: float = math.inf

    @property
    def contradictory(self) -> bool:
        """An interval is empty: an assumption is false, or an event of chance δ took place."""
        slack = 1 + 1e-9
        return (
            self.t_rel_lower > slack * self.t_rel_upper
            or self.poincare_lower > slack * self.poincare_upper
            or self.t_mix_lower > slack * self.t_mix_upper
        )


class Arrival(NamedTuple):
    """Within ``steps``, every start reaches a state this likely, but for a chance of ``LATE``."""

    steps: float = math.inf
    log_pi_min: float = -math.inf
    #: Where that mass was inferred from the gap, it holds only up to this relaxation time.
    premise: float = math.inf


class ChainFacts(NamedTuple):
    """The properties of a chain that link its times."""

    reversible: bool = False
    lazy: bool = False
    log_pi_min: float = -math.inf
    steps_per_draw: int = 1
    n_states: float = math.inf
    #: Some starts have no stationary mass, so the gaps say nothing of them.
    has_transient: bool = False
    arrival: Arrival = Arrival()


def tightest(candidates: Iterable[Bounds]) -> Bounds:
    """The intersection of intervals that all hold."""
    return _combine([Bounds(), *candidates], max, min)


def weakened(bounds: Bounds, others: Iterable[Bounds]) -> Bounds:
    """With only as much of each lower bound as all the others confirm."""
    return _combine([bounds, *others], min, next)


def slowest(chains: Iterable[Bounds]) -> Bounds:
    """The intervals for the slowest of several chains."""
    return _combine(list(chains), max, max)


def _combine(everything: list[Bounds], lower: Callable, upper: Callable) -> Bounds:
    chosen = {
        name: (lower if name.endswith("lower") else upper)(
            float(vars(each)[name]) for each in everything
        )
        for name in vars(everything[0])
    }
    return Bounds(**chosen)


def implied(bounds: Bounds, chain: ChainFacts) -> Bounds:
    """Tighten each interval by what the others imply."""
    known = dict(vars(bounds))
    log_spread = math.inf if chain.has_transient else _log_spread(chain.log_pi_min, 0.25)
    upper = min(bounds.t_rel_upper, bounds.singular_upper)
    lower = max(bounds.t_rel_lower, bounds.poincare_lower)
    if chain.reversible:
        from_mixing = (bounds.t_mix_lower - 1) / log_spread if log_spread < math.inf else 0
        lower = max(lower, 1, from_mixing)
        known["t_mix_lower"] = max(bounds.t_mix_lower, (lower - 1) * math.log(2))
    if chain.lazy or not chain.reversible:
        upper = min(upper, bounds.poincare_upper)
        known["poincare_lower"] = lower
    if chain.reversible:
        known["singular_upper"] = upper
    known |= {"t_rel_lower": lower, "t_rel_upper": upper}
    known["poincare_upper"] = min(bounds.poincare_upper, upper)
    # The premise is on the absolute time, which a small Poincaré time does not bound.
    arrival = chain.arrival if upper <= chain.arrival.premise else Arrival()
    if (mixing := _time_to_mix(known["singular_upper"], log_spread, arrival)) < math.inf:
        known["t_mix_upper"] = min(bounds.t_mix_upper, math.ceil(mixing))
    known["burn_in_upper"] = min(
        bounds.burn_in_upper,
        known["t_mix_upper"],
        _time_to_mix(known["poincare_upper"], log_spread, arrival),
        # Four times a bound on Kemeny's constant, which needs no density.
        math.inf if chain.has_transient else 4 * chain.n_states * known["poincare_upper"],
    )
    return tightest([Bounds(**known), _autocorrelation_times(Bounds(**known), chain)])


def _log_spread(log_pi_min: float, distance: float) -> float:
    """The relaxation times that bring a start of this mass within a distance of π."""
    return -math.log(2 * distance) - log_pi_min / 2


def _time_to_mix(relaxation: float, log_spread: float, arrival: Arrival) -> float:
    """From the least likely state, or by way of the likely ones."""
    onward = relaxation * _log_spread(arrival.log_pi_min, 0.25 - LATE)
    return min(relaxation * log_spread, arrival.steps + onward)


def _autocorrelation_times(bounds: Bounds, chain: ChainFacts) -> Bounds:
    steps = chain.steps_per_draw
    if not chain.reversible:
        # A large Poincaré time shows nothing bad here, and a power of the chain may be worse.
        return Bounds(tau_upper=2 * bounds.poincare_upper - 1) if steps == 1 else Bounds()
    lower, upper = bounds.poincare_lower, bounds.poincare_upper
    if steps % 2 == 0:
        lower, upper = bounds.t_rel_lower, bounds.t_rel_upper
    return Bounds(
        tau_lower=2 * _per_draw(lower, steps) - 1, tau_upper=2 * _per_draw(upper, steps) - 1
    )


def _per_draw(time: float, steps: int) -> float:
    """1/(1 − λ^steps), for time = 1/(1 − λ)."""
    if steps == 1 or time == math.inf:
        return time
    if time <= 1:
        return 1 / (1 - (1 - 1 / time) ** steps)
    return -1 / math.expm1(steps * math.log1p(-1 / time))


def time_from_gap(gap: float, power: float = 1) -> float:
    """1/(1 − λ), given the gap 1 − λ^power. A gap above 1 needs an odd power."""
    if gap <= 0:
        return math.inf
    if gap >= 1:
        return 1 / (1 + (gap - 1) ** (1 / power))
    return -1 / math.expm1(math.log1p(-gap) / power)
