"""The search for traps, on any space: restart, see where chains settle, and prove what is found."""

import math

import numpy as np
from scipy.special import logit

from pymc_gapdiag.bounds.confidence import binomial_upper
from pymc_gapdiag.bounds.evidence import MINOR_MASS, Bounds, implied, tightest
from pymc_gapdiag.bounds.findings import Restarts, Witness
from pymc_gapdiag.bounds.regions import LogMass, Separator
from pymc_gapdiag.oracles.base import Array, Oracle
from pymc_gapdiag.simulation.simulator import Simulator

from . import capacity, confinement, restarts, separation
from .base import chain_facts
from .regions import Region, find, group, log_odds, witness
from .request import Ledger, Request
from .state_sets import StateSet

_COMPARED_DRAWS = 500
_SETTLING, _SETTLED, _LONG_SETTLED = 150, 250, 1500
_MAX_FOLLOWED = 6
_MAX_PROOFS = 3
_OUTSIDERS = 1000
_MINOR_ODDS = float(logit(MINOR_MASS))


class Search:
    """Holds what has been found so far, so that a time limit loses nothing."""

    def __init__(
        self, oracle: Oracle, request: Request, simulator: Simulator, delta: float
    ) -> None:
        self.oracle, self._request, self._simulator = oracle, request, simulator
        self._ledger = Ledger(delta)
        self._steps = request.goal.draws * oracle.steps_per_draw
        self._proofs = 0
        self.found: dict[str, Bounds] = {}
        self.witness: Witness | None = None
        self.restarts: Restarts | None = None
        self.minor_trap = False
        #: Why the sampler cannot be cleared, though nothing may have been proved.
        self.doubt: str | None = None

    @property
    def bounds(self) -> Bounds:
        return implied(tightest(self.found.values()), chain_facts(self.oracle))

    @property
    def torpid(self) -> bool:
        return self.bounds.t_mix_lower >= self._steps

    def run(self) -> None:
        oracle = self.oracle
        run = self._own_run() if oracle.run is None else oracle.run
        stride = math.ceil(run.shape[1] / _COMPARED_DRAWS)
        chains = [
            Region.of(oracle, path[::-stride][::-1], (number,)) for number, path in enumerate(run)
        ]
        self._seen = np.array([chain.observed for chain in chains])
        self._countable = oracle.discrete and oracle.log_density(run[0, :1]) is not None
        homes = sorted(group(chains), key=lambda region: -len(region.chains))
        if self._request.judge_run:
            self._try_frozen(run, homes)
            self._prove_apart(homes[0], homes[1:])
            if self.torpid:
                return
        candidates, summary = self._restart(run, homes)
        strangers = self._follow(candidates, homes)
        if self._request.judge_run:
            doubt = self._judge_strangers(homes, strangers, len(candidates))
        else:
            self._try_all_sets([*homes, *strangers])
            self._try_frozen(run, homes)
            self._prove_apart(homes[0], [*homes[1:], *strangers])
            doubt = "Restarts settled in regions that differ." if strangers else None
        if len(homes) > 1:
            doubt = "The chains sit in different regions."
        self.restarts, self.doubt = summary, doubt

    def _own_run(self) -> Array:
        """Without a run to judge, make one of the length asked about."""
        goal = self._request.goal
        starts = self.oracle.dispersed_starts(goal.chains, self._simulator.rng())
        return np.array(
            restarts.settle(self.oracle, self._simulator, starts, goal.draws, goal.draws)
        )

    def _restart(self, run: Array, homes: list[Region]) -> tuple[list[Region], Restarts]:
        """The restarts that ended apart from the run, and the tally of all."""
        oracle, seen = self.oracle, np.concatenate(self._seen)
        starts = restarts.choose_starts(oracle, seen, self._simulator.rng())
        outcomes = restarts.run(
            oracle, self._simulator, starts, run[:, -1], restarts.spread(seen[:, :-1])
        )
        late = [
            Region.of(oracle, each.path[len(each.path) // 2 :]) for each in outcomes if not each.met
        ]
        apart = [region for region in late if find(homes, region) is None]
        failing = binomial_upper(len(late), len(outcomes), self._ledger.take(0.1))
        summary = Restarts(
            len(outcomes),
            len(outcomes) - len(late),
            len(outcomes) - len(apart),
            restarts.HORIZON * oracle.steps_per_draw,
            float(failing),
            oracle.features(np.concatenate(run)).reshape(*run.shape[:2], -1),
            oracle.feature_names,
            oracle.integer_features(),
        )
        return apart, summary

    def _follow(self, candidates: list[Region], homes: list[Region]) -> list[Region]:
        """Run one candidate of each kind on, and keep those that still stay away."""
        kinds: list[Region] = []
        for candidate in sorted(candidates, key=lambda region: -region.height):
            if find(kinds, candidate) is None:
                kinds.append(candidate)
        if not kinds:
            return []
        ends = np.array([kind.states[-1] for kind in kinds[:_MAX_FOLLOWED]])
        paths = restarts.settle(self.oracle, self._simulator, ends, _SETTLING, _SETTLED)
        settled = [Region.of(self.oracle, path) for path in paths]
        away = group([region for region in settled if find(homes, region) is None])
        return sorted(away, key=lambda region: -region.height)

    def _judge_strangers(
        self, homes: list[Region], strangers: list[Region], n_apart: int
    ) -> str | None:
        """Weigh each region that the run missed, and prove a trap that matters."""
        home, doubt = homes[0], None
        for stranger in strangers:
            weighed = self._weigh(home, stranger)
            if weighed is None:
                continue
            stranger, test, odds = weighed
            if odds.high < _MINOR_ODDS:
                if self._is_trap(stranger):
                    self.minor_trap = True
                    self.witness = self.witness or self._witness(home, stranger, test, odds)
            elif odds.low > _MINOR_ODDS:
                self._prove(home, stranger, test, odds)
                if self.torpid:
                    return None
                doubt = (
                    "Restarts settled in a region that the run missed, and that holds real mass."
                )
            else:
                self.witness = self._witness(home, stranger, test, odds)
                doubt = "Restarts settled in a region that the run missed, whose mass could not be placed on either side of 0.1%."
        scattered = len(strangers) >= _MAX_FOLLOWED - 1 and n_apart >= 0.75 * restarts.COUNT
        if scattered and doubt is None:
            return (
                "Restarts stayed in many different regions, whose total mass could not be weighed."
            )
        return doubt

    def _weigh(self, home: Region, stranger: Region) -> tuple[Region, Separator, LogMass] | None:
        """The odds of a region, on a longer path if need be. None if that path comes home."""
        for patient in (False, True):
            if patient:
                (path,) = restarts.settle(
                    self.oracle, self._simulator, stranger.states[-1:], _SETTLING, _LONG_SETTLED
                )
                stranger = Region.of(self.oracle, path)
            if (test := home.test_against(stranger)) is None:
                return None
            odds = log_odds(self.oracle, home, stranger, test, self._simulator.rng())
            if not odds.low <= _MINOR_ODDS <= odds.high:
                break
        return stranger, test, odds

    def _is_trap(self, region: Region) -> bool:
        """Tells a local mode from a start that is stuck or still on its way down a far slope."""
        moving = (
            self.oracle.discrete or len(np.unique(region.observed[:, -1])) > len(region.states) / 10
        )
        return moving and not region.is_climbing

    def _allows(self, method: str) -> bool:
        return self._request.method in ("auto", "restarts", method) and not self.torpid

    def _try_frozen(self, run: Array, homes: list[Region]) -> None:
        """A run that keeps to a few states, while dispersed ones show that the mass is elsewhere."""
        states = np.concatenate(run.swapaxes(0, 1))
        if not (self._countable and self._allows("conductance") and confinement.is_stuck(states)):
            return
        dispersed = self.oracle.dispersed_starts(_OUTSIDERS, self._simulator.rng())
        visited, others = StateSet(self.oracle, states), StateSet(self.oracle, dispersed)
        if others.log_weight_outside(visited) > visited.log_weight - 1:
            outside = ~visited.holds(others.states)
            heaviest = others.states[outside][np.argsort(-others.log_weights[outside])[:1]]
            here = Region.of(self.oracle, visited.states, tuple(range(len(run))))
            self._confine(here, Region.of(self.oracle, heaviest), others, self._ledger.take(0.5))

    def _try_all_sets(self, regions: list[Region]) -> None:
        """Exact sums are free of δ, so every region may have its try."""
        if (
            not self._countable
            or len(regions) < 2
            or self.oracle.moves(regions[0].states[:1]) is None
        ):
            return
        if self._request.method in ("auto", "restarts", "conductance"):
            everything = StateSet(
                self.oracle, np.concatenate([region.states for region in regions])
            )
            for region in regions:
                other = max(
                    (each for each in regions if each is not region), key=lambda each: each.height
                )
                self._confine(region, other, everything, 0)

    def _confine(self, region: Region, other: Region, others: StateSet, delta: float) -> None:
        oracle = self.oracle
        bounds, mass = confinement.measure(
            oracle, self._simulator, delta, region.states, others, self._steps
        )
        occupancy = np.array(
            [np.isin(np.arange(len(self._seen)), each.chains) for each in (region, other)]
        )
        self._add(
            "conductance",
            bounds,
            witness(oracle, region, other, logit(mass), "bound", occupancy * 1.0),
        )

    def _prove_apart(self, home: Region, others: list[Region]) -> None:
        for other in others:
            if not self.torpid and (test := home.test_against(other)):
                self._prove(
                    home,
                    other,
                    test,
                    log_odds(self.oracle, home, other, test, self._simulator.rng()),
                )

    def _prove(self, home: Region, other: Region, test: Separator, odds: LogMass) -> None:
        """The cheapest proof first."""
        self._proofs += 1
        if self._proofs > _MAX_PROOFS:
            return
        oracle, found = self.oracle, self._witness(home, other, test, odds)
        self.witness = self.witness if self.found else found
        near, far = home.on_side(test, False), other.on_side(test, True)
        if self._countable:
            sets = sorted(
                [StateSet(oracle, near), StateSet(oracle, far)], key=lambda each: each.log_weight
            )
            if self._allows("conductance") and confinement.is_stuck(
                near if sets[0].holds(near[:1])[0] else far
            ):
                share = self._ledger.take(0.15)
                bounds, _ = confinement.measure(
                    oracle, self._simulator, share, sets[0].states, sets[1], self._steps
                )
                self._add("conductance", bounds, found)
            named = self._request.method == "capacity"
            if self._allows("capacity") and (oracle.reversible or named):
                affordable = (
                    1e4 * self._steps if named else 20 * self._steps + 20 * oracle.batch_size
                )
                time = 1 + self._steps / math.log(2)
                share = self._ledger.take(0.15)
                bounds = capacity.measure(
                    oracle, self._simulator, share, (sets[0], sets[1]), test, time, affordable
                )
                self._add("capacity", bounds, found)
        if self._allows("separation"):
            pair, share = np.array([near[-1], far[-1]]), self._ledger.take(0.7)
            self._add(
                "separation",
                separation.measure(
                    oracle, self._simulator, share, pair, test, self._request.goal.draws
                ),
                found,
            )

    def _witness(self, home: Region, other: Region, test: Separator, odds: LogMass) -> Witness:
        away = test(self._seen).mean(axis=1)
        kind = "unknown" if math.isnan(odds.estimate) else "relative"
        return witness(self.oracle, home, other, -odds.estimate, kind, np.array([1 - away, away]))

    def _add(self, name: str, bounds: Bounds, evidence: Witness) -> None:
        before = self.bounds.t_mix_lower
        self.found[name] = tightest([self.found.get(name, Bounds()), bounds])
        if self.bounds.t_mix_lower > max(before, 1) and (
            self.torpid or evidence.mass_kind != "bound"
        ):
            self.witness = evidence
