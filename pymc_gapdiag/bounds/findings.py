"""The results that pass from the estimators to the report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .evidence import Array, Bounds, ChainFacts


class ReturnCurve(NamedTuple):
    """UCPI's figures against path length."""

    lengths: Array
    #: The estimate of tr(P^k) − 1, and its upper confidence bound.
    excess: Array
    excess_upper: Array
    #: The bound on t_rel from each length.
    t_rel_upper: Array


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
    mass_kind: str
    #: The share of each chain's draws in each region; no columns without a run.
    occupancy: Array


class Restarts(NamedTuple):
    """How dispersed starts fared beside the run."""

    started: int
    coalesced: int
    #: Starts that coalesced, or settled where the run is.
    returned: int
    horizon: int
    #: Upper confidence bound on the chance that one of these starts is not forgotten in time.
    unforgotten_upper: float
    #: The run that they were compared with, as features: chain, draw, feature.
    run_features: Array
    feature_names: Sequence[str]
    integer_features: Array


@dataclass(frozen=True)
class Findings:
    """Everything that was measured on one sampler."""

    name: str
    unit: str
    scope: str
    chain: ChainFacts
    whole: Bounds = field(default_factory=Bounds)
    core: Bounds = field(default_factory=Bounds)
    #: What was proved, if anything: "torpid", "rapid" or "slow".
    proved: str | None = None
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
    #: "reducible" or "periodic", where that was proved.
    defect: str | None = None
    witness: Witness | None = None
    minor_trap: bool = False
    #: How the sampler was shown to miss its target.
    bias: str | None = None
    restarts: Restarts | None = None
    #: Why the search cannot clear the sampler.
    doubts: tuple[str, ...] = ()
    #: What kept the bounds from being tighter.
    obstacles: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    n_states: float = math.nan
    n_transitions: int = 0
