"""What travels beside an oracle: the user's run, the chains' tunings, and the report's notes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from pymc_gapdiag.results.verdicts import Scope

from .base import Array, Oracle
from .capabilities import Surrogate
from .climber import Climber
from .references import Divergent, Suspects
from .wrappers import Power


@runtime_checkable
class Listing(Protocol):
    """A listed oracle that stands for a sampler on rows."""

    def locate(self, rows: Array) -> Array:
        """The index of each row, or ``LOST``."""


class Cut(NamedTuple):
    """A listed space that is not all of the sampler's."""

    #: An estimate.
    mass_left_out: float
    #: The option by which the user asked for it, if they did.
    option: Literal["support=", "grid="] | None = None


class Variables(NamedTuple):
    """A model's free variables, in the user's units."""

    #: By name, the shape and the dtype; and the names of all their elements, in that order.
    types: dict[str, Any]
    elements: Sequence[str]
    #: From states to rows of those elements, and from each variable's draws to states.
    values: Callable[[Array], Array]
    states: Callable[[Mapping[str, Array]], Array]
    #: The same from the free variables' own values, where a posterior shows others in their place.
    free_states: Callable[[Mapping[str, Array]], Array]


@dataclass(frozen=True)
class Kernel:
    """A listed chain that some of the run's chains had, or a surrogate of it."""

    base: Oracle
    scope: Scope = Scope.SAMPLER
    cut: Cut | None = None
    #: The user's run as states of the sampler, and how many of its chains had this tuning.
    rows: Array | None = None
    n_chains: int = 1
    #: The steps that count as one. The Poincaré time of a chain that is not reversible says nothing
    #: of its powers, so a thinned run of one is measured whole.
    power: int = 1
    #: What the result says of how this space was made.
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def oracle(self) -> Oracle:
        return self.base if self.power == 1 else Power(self.base, self.power)

    @cached_property
    def run(self) -> Array | None:
        """As this kernel's states, by chain and draw."""
        if self.rows is None or not isinstance(self.base, Listing):
            return self.rows
        states = self.base.locate(self.rows.reshape(-1, self.rows.shape[-1]))
        return states.reshape(self.rows.shape[:2])

    def alternatives(self) -> Mapping[str, Kernel]:
        built = self.base.alternatives() if isinstance(self.base, Surrogate) else {}
        return {name: replace(self, base=each) for name, each in built.items()}

    def replicas(self) -> Iterator[Kernel]:
        drawn = self.base.replicas() if isinstance(self.base, Surrogate) else ()
        return (replace(self, base=each) for each in drawn)

    def flow_error(self, first: Array, second: Array) -> float:
        return self.base.flow_error(first, second) if isinstance(self.base, Surrogate) else 0.0


@dataclass(frozen=True)
class Subject:
    """All that a check is about."""

    #: The sampler on its full space, and the user's run as its states, by chain and draw.
    sampler: Oracle
    run: Array | None = None
    #: Its listed forms, one for each tuning. There are none where the space cannot be listed.
    kernels: tuple[Kernel, ...] = ()
    variables: Variables | None = None
    #: Makes what the search climbs with, which may compile. The default restarts the sampler.
    climber: Callable[[], Climber | None] | None = None
    #: Compiles the pointwise log likelihood of states, if that could be judged instead.
    log_likelihood: Callable[[], Callable[[Array], Array]] | None = None
    #: How the sampler is already known to miss its target.
    known_bias: str | None = None
    #: Its steps that are not known to preserve the target, and how its leapfrogs fared.
    suspects: Suspects | None = None
    divergent: Divergent | None = None
    #: The kernels have the run's own tuning, and were held against its transitions.
    is_the_runs: bool = True
    tuning_cut_short: bool = False
    #: Sentences for the reason, and further fields for the result. They decide nothing.
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def oracle(self) -> Oracle:
        """The chain that the result's bounds are of."""
        return self.kernels[0].oracle if self.kernels else self.sampler

    @property
    def scope(self) -> Scope:
        return self.kernels[0].scope if self.kernels else Scope.SAMPLER

    @property
    def is_cut(self) -> bool:
        """The bounds are of the sampler itself, but on a part of its space."""
        return self.scope is Scope.SAMPLER and any(each.cut for each in self.kernels)

    def with_notes(self, *notes: str, **details: Any) -> Subject:
        return replace(self, notes=(*self.notes, *notes), details={**self.details, **details})


@runtime_checkable
class Described(Protocol):
    """An oracle that the public functions made, and that knows what goes with it."""

    @property
    def subject(self) -> Subject: ...


def plain_subject(oracle: Oracle, notes: tuple[str, ...] = ()) -> Subject:
    return Subject(oracle, kernels=(Kernel(oracle),) if oracle.n_states else (), notes=notes)


def subject_of(oracle: Oracle) -> Subject:
    return oracle.subject if isinstance(oracle, Described) else plain_subject(oracle)
