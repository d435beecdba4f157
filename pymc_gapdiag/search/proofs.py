"""Lower bounds between regions that a search has found, the cheapest proof first."""

import math

import numpy as np

from pymc_gapdiag.bounds.evidence import Bounds, implied, tightest
from pymc_gapdiag.bounds.separators import Separator
from pymc_gapdiag.estimators import capacity, confinement, separation
from pymc_gapdiag.estimators.base import chain_facts
from pymc_gapdiag.estimators.state_sets import StateSet
from pymc_gapdiag.estimators.table import Method
from pymc_gapdiag.oracles.base import Array, Oracle
from pymc_gapdiag.oracles.capabilities import moves_of, n_selected
from pymc_gapdiag.results.findings import Witness
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.runtime import shares
from pymc_gapdiag.runtime.allowance import Allowance, OutOfBudget
from pymc_gapdiag.runtime.simulator import Simulator

from .regions import Region, witness

_MAX_PAIRS = 3
_OUTSIDERS = 1000
#: Separation takes about this many runs, so capacity is worth trying for less.
_SEPARATION_RUNS = 20


class Proofs:
    """Collects lower bounds, and the witness of the best one."""

    def __init__(
        self,
        oracle: Oracle,
        goal: Goal,
        simulator: Simulator,
        allowance: Allowance,
        method: Method | None,
    ) -> None:
        """``method`` names the one proof to try, if not all are to be."""
        self._oracle, self._goal, self._method = oracle, goal, method
        self._simulator, self._allowance = simulator, allowance
        self._run_steps = goal.draws * oracle.steps_per_draw
        self._pairs = 0
        self.found: dict[str, Bounds] = {}
        self.witness: Witness | None = None

    @property
    def bounds(self) -> Bounds:
        return implied(tightest(self.found.values()), chain_facts(self._oracle))

    @property
    def torpid(self) -> bool:
        return self.bounds.t_mix_lower >= self._run_steps

    def frozen_run(self, run: Array) -> None:
        """A run that keeps to a few states, while dispersed ones show the mass to be elsewhere."""
        oracle, states = self._oracle, np.concatenate(run.swapaxes(0, 1))
        if not (
            self._wanted(Method.CONDUCTANCE)
            and self._countable(states)
            # The states elsewhere may be copies.
            and not n_selected(oracle)
            and confinement.is_stuck(states)
        ):
            return
        dispersed = oracle.dispersed_starts(_OUTSIDERS, self._simulator.rng())
        visited, others = StateSet(oracle, states), StateSet(oracle, dispersed)
        if others.log_weight_outside(visited) > visited.log_weight - 1:
            heaviest = np.where(visited.holds(others.states), -np.inf, others.log_weights).argmax()
            here = Region.of(oracle, visited.states, tuple(range(len(run))))
            there = Region.of(oracle, others.states[[heaviest]])
            self._confine(here, there, others, len(run), self._allowance.split(shares.FROZEN_RUN))

    def every_set(self, regions: list[Region], n_chains: int) -> None:
        """Exact sums cost no δ, so each region may have its try, for the best certificate."""
        states = np.concatenate([region.states for region in regions])
        summable = (
            len(regions) > 1 and self._countable(states) and moves_of(self._oracle, states[:1])
        )
        if summable and self._wanted(Method.CONDUCTANCE):
            everything = StateSet(self._oracle, states)
            for region in regions:
                rivals = [each for each in regions if each is not region]
                self._confine(
                    region,
                    max(rivals, key=lambda each: each.height),
                    everything,
                    n_chains,
                    self._allowance.grant(0),
                )

    def between(self, home: Region, other: Region, test: Separator, evidence: Witness) -> None:
        self._pairs += 1
        if self._pairs > _MAX_PAIRS:
            return
        self.witness = self.witness if self.bounds.t_mix_lower > 1 and self.witness else evidence
        near, far = home.on_side(test, False), other.on_side(test, True)
        if self._countable(near):
            sides = [(StateSet(self._oracle, path), path) for path in (near, far)]
            (light, path), (heavy, _) = sorted(sides, key=lambda side: side[0].log_weight)
            if self._wanted(Method.CONDUCTANCE) and confinement.is_stuck(path):
                arguments = (
                    self._allowance.split(shares.CONFINEMENT),
                    light.states,
                    heavy,
                    self._run_steps,
                )
                self._add(
                    Method.CONDUCTANCE,
                    confinement.measure(self._oracle, self._simulator, *arguments)[0],
                    evidence,
                )
            try:
                self._by_capacity((light, heavy), test, evidence)
            except OutOfBudget:
                # It reserves its worst case, and separation may fit a budget that this does not.
                if not self._wanted(Method.SEPARATION):
                    raise
        if self._wanted(Method.SEPARATION):
            pair, share = np.array([near[-1], far[-1]]), self._allowance.split(shares.SEPARATION)
            draws = self._goal.draws
            bounds = separation.measure(self._oracle, self._simulator, share, pair, test, draws)
            self._add(Method.SEPARATION, bounds, evidence)

    def _by_capacity(
        self, sets: tuple[StateSet, StateSet], test: Separator, evidence: Witness
    ) -> None:
        """Only reversibility turns it into a mixing time, and it moves one step at a time."""
        oracle, named = self._oracle, self._method is Method.CAPACITY
        if not named and (not oracle.reversible or oracle.steps_per_draw > 1):
            return
        affordable = (
            1e4 * self._run_steps
            if named
            else _SEPARATION_RUNS * (self._run_steps + 5 * oracle.batch_size)
        )
        needed = 1 + self._run_steps / math.log(2)
        # A near miss gets a second, larger try.
        for factor in (1, 8):
            if self._wanted(Method.CAPACITY) and (
                factor == 1 or self.bounds.t_rel_lower > needed / 3
            ):
                arguments = (
                    self._allowance.split(shares.CAPACITY),
                    sets,
                    test,
                    factor * needed,
                    factor * affordable,
                )
                self._add(
                    Method.CAPACITY, capacity.measure(oracle, self._simulator, *arguments), evidence
                )

    def _confine(
        self, region: Region, other: Region, others: StateSet, n_chains: int, allowance: Allowance
    ) -> None:
        arguments = (allowance, region.states, others, self._run_steps)
        bounds, mass = confinement.measure(self._oracle, self._simulator, *arguments)
        occupancy = np.array(
            [np.isin(np.arange(n_chains), each.chains) for each in (region, other)], dtype=float
        )
        self._add(
            Method.CONDUCTANCE,
            bounds,
            witness(self._oracle, [region, other], np.array([mass, 1 - mass]), "bound", occupancy),
        )

    def _countable(self, states: Array) -> bool:
        return self._oracle.discrete and self._oracle.log_density(states[:1]) is not None

    def _wanted(self, method: Method) -> bool:
        return self._method in (None, Method.RESTARTS, method) and not self.torpid

    def _add(self, name: str, bounds: Bounds, evidence: Witness) -> None:
        before = self.bounds.t_mix_lower
        self.found[name] = tightest([self.found.get(name, Bounds()), bounds])
        if self.bounds.t_mix_lower > max(before, 1) and (
            self.torpid or evidence.mass_kind != "bound"
        ):
            self.witness = evidence
