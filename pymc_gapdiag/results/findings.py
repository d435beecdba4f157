"""The results that pass from the estimators to the report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pymc_gapdiag.bounds.evidence import Array, Bounds, ChainFacts, Defect
from pymc_gapdiag.bounds.returns import ReturnCurve

from .bulk import Bulk
from .goal import Goal
from .thresholds import MISSED_SHARE
from .validity import DivergenceTest, StepTest
from .verdicts import TOO_SLOW, Failure, Scope, Verdict

MassKind = Literal["exact", "estimate", "relative", "bound", "unknown"]


class Witness(NamedTuple):
    """Two regions that the sampler rarely passes between. Arrays have the region first."""

    feature_names: Sequence[str]
    mean: Array
    sd: Array
    #: The features of the most probable state seen in each region.
    mode: Array
    mass: Array
    #: "exact", "estimate", "relative" (estimated shares of the two regions' total), "bound" (from
    #: above, for the first region) or "unknown".
    mass_kind: MassKind
    #: The share of each chain's draws in each region; no columns without a run.
    occupancy: Array
    #: The estimated mass of all the regions that the run missed.
    missed_in_all: float = 0.0
    #: The mass outside a core that was cut in two. It may belong to either region.
    unassigned: float = 0.0

    @property
    def missed(self) -> int | None:
        """The region that has far less than its due share of the draws, if either has."""
        if not self.occupancy.size:
            return None
        held = self.occupancy.mean(axis=1)
        side = int(held.argmin())
        due = 0.0 if self.mass_kind == "unknown" else MISSED_SHARE * self.mass[side]
        return side if held[side] <= due and self.occupancy[side].max() < 0.1 else None


class Reach(NamedTuple):
    """How far the search got."""

    #: Those that were followed to an end.
    followed: int
    #: A bound on the share of such starts that any one region which none reached can attract.
    missed_basin_upper: float
    #: Restarts of the real sampler, and those that came back to where the run is.
    restarts: int
    returned: int
    #: There were cheap climbs, and not only those restarts.
    climbed: bool
    #: New regions had ceased to turn up.
    through: bool


class FoundRegion(NamedTuple):
    feature_names: Sequence[str]
    #: Its share of the mass of all that were found, with a plausible range.
    mass: float
    mass_lower: float
    mass_upper: float
    #: Its share of each chain's draws.
    occupancy: Array
    mean: Array
    sd: Array
    typical: Array
    #: The values of a model's free variables at the typical point, NaN where they are unknown.
    start: Array | None


class Draws(NamedTuple):
    """A run, on features that are free of arbitrary labels."""

    #: Chain, draw, feature.
    features: Array
    names: Sequence[str]
    #: By feature: it is an integer; it kept one value in the run; the model allows it no other.
    integer: Array
    constant: Array
    fixed: Array
    #: By chain: the draws that it spent on the way in from an unlikely first one.
    burn_in: Array

    @property
    def size(self) -> int:
        return self.features.shape[0] * self.features.shape[1]


class Diagnostics(NamedTuple):
    """Estimates from a run's draws."""

    r_hat: float = math.nan
    ess_bulk: float = math.nan
    ess_slowest: float = math.nan


@dataclass(frozen=True)
class Findings:
    """Everything that was measured on one sampler."""

    name: str
    unit: str
    scope: Scope
    chain: ChainFacts
    whole: Bounds = field(default_factory=Bounds)
    core: Bounds = field(default_factory=Bounds)
    #: Bounds that look bad are no minor trap's, no single chain's, and no surrogate's own error.
    confirmed: bool = True
    proved_by_search: bool = False
    #: The bounds that the verdict goes by, and whether they are of the core.
    judged: Bounds = field(default_factory=Bounds)
    judged_on_core: bool = False
    by_estimator: Mapping[str, Bounds] = field(default_factory=dict)
    #: Transitions spent and the whole-space interval, after each round.
    history: Sequence[tuple[int, float, float]] = ()
    #: The judged interval of a surrogate that was built in other ways, by label.
    alternatives: Mapping[str, Bounds] = field(default_factory=dict)
    curve: ReturnCurve | None = None
    defect: Defect | None = None
    witness: Witness | None = None
    minor_trap: bool = False
    #: How the sampler was shown to miss its target.
    bias: str | None = None
    step_test: StepTest | None = None
    divergences: DivergenceTest | None = None
    starts: Reach | None = None
    #: Heaviest first.
    regions: tuple[FoundRegion, ...] = ()
    #: The run's region beside each that counts as one with it, where quantities are selected.
    copies: tuple[Witness, ...] = ()
    #: The regions of real mass all give the observations the same log likelihoods.
    fit_alike: bool = False
    #: The run that the search compared its restarts with, once it was through.
    searched_run: Array | None = None
    #: The run that was judged, and whether it is the user's or one that the search made.
    draws: Draws | None = None
    of_users_run: bool = False
    diagnostics: Diagnostics | None = None
    failures: tuple[Failure, ...] = ()
    #: The bounds are of a part of the space, so the rest must be searched before a pass.
    cut_space: bool = False
    #: A worst-case answer was asked for and can be had, so a search is no substitute.
    needs_proof: bool = False
    #: The kernel has the run's own tuning, and was held against the run's transitions.
    kernel_is_the_runs: bool = True
    tuning_cut_short: bool = False
    #: Of the sampler itself, whatever the scope. It decides nothing.
    bulk: Bulk | None = None
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    #: By name, the shape and the dtype.
    free_variables: Mapping[str, Any] = field(default_factory=dict)
    n_states: float = math.nan
    n_transitions: int = 0

    @property
    def biased(self) -> bool:
        return bool(self.bias or (self.step_test and self.step_test.wrong))

    def proved(self, goal: Goal) -> Verdict | None:
        """What the bounds show of the measured chain, if anything."""
        verdict = goal.proved_by(self.judged, self.chain.steps_per_draw)
        return None if verdict in TOO_SLOW and not self.confirmed else verdict
