"""Random chains with exact answers, and a score of every method against them.

A chain is given by its stationary flows π(x)P(x, y), so that π is known by construction. The
answers are worked out without the package, and keep their relative accuracy for any gap.
"""

import bisect
import itertools
import math
from collections import Counter, defaultdict
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats
from scipy.sparse import csgraph

import pymc_gapdiag as gd
from pymc_gapdiag.oracles.base import Moves, Oracle

from . import chains

DELTA = 0.3
DRAWS, CHAINS, MIN_ESS = 100, 4, 20
TAU_LIMIT = DRAWS * CHAINS / MIN_ESS

UPPER = ("ucpi()", "ucpi(start=)", "ucpi", "flow")
LOWER = ("conductance", "rayleigh", "variance", "capacity", "separation", "restarts")
METHODS = (*UPPER, *LOWER, "exact", "coupling", "auto")
SEARCHES = ("capacity", "separation", "restarts")
ROUND_METHODS = tuple(method for method in METHODS if method not in SEARCHES)
LISTED_SOURCES = ("matrix", "function", "function, no logp", "path", "path, no logp")
UNLISTED_SOURCES = ("rows", "rows with moves")

_SLACK = 1 + 1e-8
_FALSE_ALARM = 1e-4
_LEAST_INFORMATIVE = 0.1
_SMALL = 64
#: All events are listed for chains up to this size, and their memory followed for so many lags.
_MOST_EVENT_STATES, _LAGS = 12, 400
_TEN = np.longdouble(10)


# Exact answers


class Chain:
    def __init__(self, family, flows, entries=None):
        """``entries`` are the rows of transient states, which come after the others."""
        self.family, self.size = family, len(flows)
        # Extended precision holds flows far below 1e-308, but has no BLAS.
        self.flows = (flows / flows.sum()).astype(np.longdouble if self.size <= _SMALL else float)
        self.pi = self.flows.sum(axis=1)
        assert np.allclose(self.flows.sum(axis=0), self.pi, rtol=1e-13, atol=0)
        self._rows, self._all_pi = self.flows / self.pi[:, None], self.pi
        assert np.array_equal(self._rows.astype(float) > 0, self.flows > 0)
        if entries is not None:
            self._rows = np.vstack([np.pad(self._rows, [(0, 0), (0, len(entries))]), entries])
            self._all_pi = np.pad(self.pi, (0, len(entries)))
        self.matrix = self._rows.astype(float)
        with np.errstate(divide="ignore"):
            self.logp = np.log(self._all_pi).astype(float)
        self.reversible = np.allclose(self.flows, self.flows.T, rtol=1e-9, atol=0)
        self.lazy = self.reversible and np.linalg.eigvalsh(_scaled(self.flows))[0] >= 0

    def t_rel(self, gap_kind):
        return self._absolute if gap_kind == "absolute" else self._poincare

    @cached_property
    def _poincare(self):
        return _poincare_time(self.flows)

    @cached_property
    def _absolute(self):
        if self.size == 1:
            return 1.0
        gap = 1 - np.abs(np.linalg.eigvalsh(_scaled(self.flows))[:-1]).max()
        # The bipartite double cover has the eigenvalues ±λ.
        return 1 / gap if gap > 1e-5 else _poincare_time(np.kron([[0, 1], [1, 0]], self.flows))

    @cached_property
    def t_mix(self):
        if len(self.matrix) == 1:
            return 0.0
        if not _connected(self.flows):
            return math.inf
        return chains.mixing_time(self._rows, self._all_pi)

    @cached_property
    def t_rel_bulk(self):
        """An interval. It is a point where all events can be listed, and are soon forgotten."""
        return bulk_interval(self.matrix[: self.size, : self.size], self.pi.astype(float))

    def arrives_within(self, draws):
        """Whether the run is long enough for every start to come near π.

        A warm-up of random length hides a near period, so the chain is averaged over a step or two,
        and that is given twice the time.
        """
        blurred = (self._rows + self._rows @ self._rows) / 2
        return min(self.t_mix, chains.mixing_time(blurred, self._all_pi) / 2) <= draws

    @cached_property
    def tau(self):
        """The worst asymptotic autocorrelation time."""
        if self.reversible or self._poincare == math.inf:
            return 2 * self._poincare - 1
        return 2 * _largest_green_value(self.flows) - 1

    @cached_property
    def tau_of_run(self):
        """The worst variance of a mean of DRAWS draws, times DRAWS."""
        root = np.sqrt(self.pi).astype(float)
        step, power = _scaled(self.flows) - np.outer(root, root), np.eye(self.size)
        total = np.eye(self.size)
        for lag in range(1, DRAWS):
            power = power @ step
            total += (1 - lag / DRAWS) * (power + power.T)
        return np.linalg.eigvalsh(total)[-1]

    @cached_property
    def core(self):
        """The chain watched on 99.9% of its mass, or None if that set is not unique."""
        order = np.argsort(-self.pi)
        pi = self.pi[order]
        size = np.count_nonzero(np.cumsum(pi[::-1]) > 1e-3)
        if size == self.size:
            return self
        if pi[size] > (1 - 1e-9) * pi[size - 1]:
            return None
        flows = self.flows[np.ix_(order, order)]
        for last in range(self.size - 1, size - 1, -1):
            if leaving := flows[last, :last].sum():
                flows[:last, :last] += np.outer(flows[:last, last], flows[last, :last] / leaving)
        return Chain(self.family, flows[:size, :size])


def bulk_interval(matrix, pi):
    """From the events that are listed, and from the norm of P^t, which bounds all at later lags."""
    size = len(pi)
    if listed := size <= _MOST_EVENT_STATES:
        events = np.array(list(itertools.product([0.0, 1.0], repeat=size)))
    else:
        events = np.vstack([np.tri(size), np.random.default_rng(0).integers(2, size=(200, size))])
    masses = events @ pi
    kept = (masses >= 0.05) & (masses <= 0.95)
    if listed and not kept.any():
        return 1, 1
    centred = (events[kept] - masses[kept, None]).T
    centred /= np.sqrt(pi @ centred**2)
    moved, least = centred, 1
    for lag in range(1, (_LAGS if size <= _SMALL else 30) + 1):
        moved = matrix @ moved
        least = lag + 1 if np.any(np.abs(pi @ (centred * moved)) > 1 / math.e) else least
    if listed and np.all(pi @ moved**2 <= math.e**-2):
        return least, least
    return least, _contraction_time(matrix, pi)


def _contraction_time(matrix, pi):
    """A lag from which every function's autocorrelation is 1/e or less."""
    if pi.min() > 1e-200 and len(pi) <= _SMALL:
        step = np.sqrt(pi)[:, None] * (matrix - pi) / np.sqrt(pi)
        for doublings in range(40):
            if np.linalg.norm(step, 2) <= 1 / math.e:
                return 2**doublings
            step = step @ step
    return math.inf


def _connected(flows):
    return csgraph.connected_components(sparse.csr_array(flows > 0))[0] == 1


def _scaled(flows):
    root = np.sqrt(flows.sum(axis=1))
    return (flows / root / root[:, None]).astype(float)


def _poincare_time(flows):
    if len(flows) == 1:
        return 1.0
    flows = (flows + flows.T) / 2
    gap = 1 - np.linalg.eigvalsh(_scaled(flows))[-2]
    if gap > 1e-5:
        return 1 / gap
    return _largest_green_value(flows) if _connected(flows) else math.inf


def _largest_green_value(flows):
    """λ_max of the symmetric part of (I − P)⁻¹ on centred functions.

    The expected visits before the heaviest state is hit are found with no subtraction.
    """
    order = np.argsort(-flows.sum(axis=1))
    flows = flows[np.ix_(order, order)] / flows.sum()
    root = np.sqrt(flows.sum(axis=1))
    for last in range(len(flows) - 1, 0, -1):
        onward = flows[last, :last] / flows[last, :last].sum()
        flows[:last, :last] += np.outer(flows[:last, last], onward)
    green = np.zeros_like(flows)
    for last in range(1, len(flows)):
        leaving = flows[last, :last].sum()
        onward, known = flows[last, :last] / leaving, green[:last, :last]
        green[:last, last], green[last, :last] = (
            known @ flows[:last, last] / leaving,
            onward @ known,
        )
        green[last, last] = 1 / leaving + onward @ green[:last, last]
    green = root[:, None] * (green + green.T) / 2 * root
    centring, scale = np.eye(len(root)) - np.outer(root, root), green.max()
    value = np.linalg.eigvalsh((centring @ (green / scale) @ centring).astype(float))[-1]
    with np.errstate(over="ignore"):
        return float(value * scale)


# Families of chains, as flows


def _symmetric(size, rng, density=0.5):
    flows = rng.exponential(size=(size, size)) * (rng.random((size, size)) < density)
    flows += np.eye(size, k=1) * rng.uniform(0.2, 1)
    return (flows + flows.T).astype(np.longdouble)


def _cycle(size, states):
    flows = np.zeros((size, size), dtype=np.longdouble)
    flows[states, np.roll(states, -1)] = 1
    return flows


def _circulating(size, rng):
    flows = _cycle(size, np.arange(size))
    for length in rng.integers(1, size + 1, size=4):
        flows += rng.exponential() * _cycle(size, rng.permutation(size)[:length])
    return flows


def _either(size, rng):
    return (_symmetric if rng.random() < 0.6 else _circulating)(size, rng)


def _holding(flows, chance):
    return flows + np.diag(flows.sum(axis=1) * chance / (1 - chance))


def _joined(first, second, weight, leak):
    """Two chains, the second with ``weight`` times the mass, and one edge between them."""
    size = len(first)
    flows = np.zeros((size + len(second),) * 2, dtype=np.longdouble)
    flows[:size, :size], flows[size:, size:] = first / first.sum(), weight * second / second.sum()
    flows[size - 1, size] = flows[size, size - 1] = leak * min(weight, 1)
    return flows


def _size(rng):
    return int(rng.integers(3, 11))


def _power(rng, low, high):
    return _TEN ** rng.uniform(low, high)


def _two_states(rng):
    there, back = rng.choice([1, 0.9, 0.5, 0.1, 0.01, 1e-4], size=2)
    return np.array([[back * (1 - there), there * back], [there * back, there * (1 - back)]])


def _independent(rng):
    pi = rng.dirichlet(np.ones(_size(rng)))
    return np.outer(pi, pi)


def _bipartite(size, rng):
    return np.kron([[0, 1], [1, 0]], _symmetric(size, rng))


def _periodic(rng):
    if rng.random() < 0.5:
        return _bipartite(int(rng.integers(2, 5)), rng)
    return np.kron(_cycle(3, np.arange(3)), _symmetric(int(rng.integers(2, 4)), rng))


def _mirrored_spectrum(rng):
    """A slow eigenvalue and its negative, which cancel in every odd trace."""
    wells = _joined(_symmetric(2, rng), _symmetric(3, rng), 1, _power(rng, -2.5, -1))
    return _holding(np.kron([[0, 1], [1, 0]], wells), 0.02)


def _lifted_walk(rng):
    """It sweeps up and down a line, so its Poincaré time is far above its mixing time."""
    size = 2 * _size(rng)
    return _holding(_cycle(size, np.arange(size)) + np.eye(size)[::-1] * 2 / size, 0.05)


def _wells(rng, low, high):
    wells = (_holding(_either(int(rng.integers(2, 6)), rng), 0.2) for _ in range(2))
    return _joined(*wells, _power(rng, -1, 0), _power(rng, low, high))


def _reducible(rng):
    return _joined(_either(_size(rng), rng), _either(3, rng), 1, 0)


def _falling_masses(rng):
    """A Metropolis chain with masses down to 1e-300."""
    size = _size(rng)
    pi = _TEN ** -np.append([0, 300], rng.choice([1, 10, 300], size) * rng.random(size))
    proposal = _symmetric(size + 2, rng, 0.8)
    flows = proposal / (1.1 * proposal.sum(axis=1).max()) * np.minimum.outer(pi, pi)
    return flows + np.diag(pi - flows.sum(axis=1))


def _light_trap(rng):
    weight = _TEN ** -rng.choice([4, 12, 100, 280])
    return _joined(_either(_size(rng), rng), _either(2, rng), weight, _power(rng, -14, -1))


def _heavy_state(rng):
    """The core is one state, and the whole has a Poincaré time under 1."""
    light = _power(rng, -5, -3.1)
    return np.array([[1, light], [light, 0]])


def _uneven_leaks(rng):
    """Doubly stochastic to the last digit, and yet nearly all the mass is in one ring."""
    ring = _holding(_cycle(3, np.arange(3)), 0.5)
    return _joined(ring, ring, _power(rng, -12, -4), _power(rng, -24, -18))


def _deep_valley(rng):
    """Cycles down a slope whose chances multiply to less than double precision holds."""
    size = 9
    flows = np.zeros((size, size), dtype=np.longdouble)
    for first, depth in zip(range(0, size - 2, 2), [0, 200, 400, 600], strict=True):
        flows += _power(rng, -depth - 1, -depth) * _cycle(size, first + np.arange(3))
    return _holding(flows, 0.3)


def _long_way_down(rng):
    """A fast drift whose length is about that of the run."""
    size = int(rng.integers(40, _SMALL + 1))
    down, pi = rng.uniform(0.25, 0.9), _power(rng, -4, -2) ** np.arange(size)
    flows = np.diag(down * pi[1:], 1) + np.diag(down * pi[1:], -1)
    return flows + np.diag(pi - flows.sum(axis=1))


def _entries(size, rng):
    """Transient states that lead to one another and into a chain of this size, some slowly."""
    count = int(rng.integers(1, 4))
    leaks = 10 ** rng.uniform(-3, 0, (count, 1))
    onward = rng.dirichlet(np.ones(size + count), count) * leaks
    return onward + (1 - leaks) * np.eye(count, size + count, size)


def _large(rng, lazy=False):
    """Over 512 states, where the flow bound turns to Lanczos."""
    size = int(rng.integers(520, 560))
    flows = sum(rng.uniform(0.5, 1) * _cycle(size, rng.permutation(size)) for _ in range(3))
    return _holding(flows + flows.T if rng.random() < 0.7 else flows, 0.5 if lazy else 0.1)


def _large_with_trap(rng):
    """One small eigenvalue, far from the rest, that an iterative solver may overlook."""
    leak = _TEN ** -rng.choice([1.5, 2.5, 11.5])
    return _joined(_large(rng, lazy=True), np.ones((1, 1)), _TEN ** -rng.choice([2, 30]), leak)


SMALL_FAMILIES = {
    "one state": lambda rng: np.ones((1, 1)),
    "two states": _two_states,
    "independent draws": _independent,
    "reversible": lambda rng: _symmetric(_size(rng), rng),
    "lazy": lambda rng: _holding(_symmetric(2 * _size(rng), rng, 0.05), rng.uniform(0.5, 0.9)),
    "not reversible": lambda rng: _holding(_circulating(_size(rng), rng), rng.uniform(0, 0.97)),
    "drift on a ring": lambda rng: chains.ring_drift(3 * _size(rng)),
    "lifted walk": _lifted_walk,
    "periodic": _periodic,
    "nearly periodic": lambda rng: _holding(_periodic(rng), _TEN ** -rng.choice([1, 2, 3, 16])),
    "mirrored spectrum": _mirrored_spectrum,
    "reducible": _reducible,
    "two wells": partial(_wells, low=-3.5, high=-1.5),
    "nearly reducible": partial(_wells, low=-30, high=-4),
    "falling masses": _falling_masses,
    "light trap": _light_trap,
    "one heavy state": _heavy_state,
    "uneven leaks": _uneven_leaks,
    "deep valley": _deep_valley,
    "long way down": _long_way_down,
}
#: Transient states are added to these, so only a matrix or a function with logp can give them.
TRANSIENT_FAMILIES = {
    "transient states": lambda rng: _either(_size(rng), rng),
    "absorbing state": lambda rng: np.ones((1, 1)),
}
TRANSIENT_SOURCES = ("matrix", "function")
LARGE_FAMILIES = {"large": _large, "large with a trap": _large_with_trap}
#: For the search, whose lower bounds need two regions to tell apart.
WELL_FAMILIES = {
    "wells near the threshold": partial(_wells, low=-3.3, high=-2.2),
    "deep wells": partial(_wells, low=-12, high=-3.5),
}


def random_chain(family, rng):
    if family in TRANSIENT_FAMILIES:
        flows = TRANSIENT_FAMILIES[family](rng)
        return Chain(family, flows, _entries(len(flows), rng))
    flows = (SMALL_FAMILIES | LARGE_FAMILIES | WELL_FAMILIES)[family](rng)
    if family in WELL_FAMILIES:
        return Chain(family, flows)
    order = rng.permutation(len(flows))
    return Chain(family, flows[np.ix_(order, order)])


# Oracles


class RowOracle(Oracle):
    """A small chain that poses as one too large to list. State x is the row divmod(x, 3)."""

    feature_names = ("high", "low")

    def __init__(self, chain, with_moves):
        self._chain, self._with_moves = chain, with_moves
        self._reached = np.cumsum(chain.matrix, axis=1)[:, :-1]
        self.reversible, self.lazy = chain.reversible, chain.lazy

    @staticmethod
    def _rows(indices):
        return np.stack(np.divmod(indices, 3), axis=-1)

    def walk(self, starts, lengths, stream):
        stream.spend(len(starts) * lengths[-1])
        path = [starts @ [3, 1]]
        for uniforms in stream.rng.random((lengths[-1], len(starts), 1)):
            path.append((self._reached[path[-1]] <= uniforms).sum(axis=1))
        return self._rows(np.array(path)[lengths])

    def moves(self, states):
        if not self._with_moves:
            return None
        rows = sparse.coo_array(self._chain.matrix[states @ [3, 1]])
        return Moves(rows.row, self._rows(rows.col.astype(np.int64)), np.log(rows.data))

    def log_density(self, states):
        return np.append(self._chain.logp - 1234.5, [-np.inf] * 2)[states @ [3, 1]]

    def dispersed_starts(self, count, rng):
        return self._rows(rng.integers(self._chain.size, size=count))


class Product(Oracle):
    """Independent small chains side by side, which pose as one that is too large to list.

    The slowest factor's events are events of the whole, so its bulk time bounds the whole's from
    below. The largest norm of a factor's power bounds it from above.
    """

    def __init__(self, matrices, laws=None):
        size = max(map(len, matrices))
        padded = np.array([np.pad(each, (0, size - len(each))) for each in matrices])
        self._reached, self._sites = padded.cumsum(axis=2)[..., :-1], np.arange(len(matrices))
        self._sizes = np.array([len(each) for each in matrices])
        laws = laws or [chains.stationary_distribution(each) for each in matrices]
        self._logp = np.array([np.pad(np.log(law), (0, size - len(law))) for law in laws])
        flows = [law[:, None] * each for law, each in zip(laws, matrices, strict=True)]
        self.reversible = all(np.allclose(each, each.T, rtol=1e-6, atol=0) for each in flows)
        self.preserves_target = True

    @property
    def feature_names(self):
        return [f"site {site}" for site in self._sites]

    def _next(self, states, uniforms):
        moved = (self._reached[self._sites, states] <= uniforms[..., None]).sum(axis=-1)
        return np.minimum(moved, self._sizes - 1)

    def walk(self, starts, lengths, stream):
        stream.spend(len(starts) * lengths[-1])
        path = [starts]
        for _ in range(lengths[-1]):
            path.append(self._next(path[-1], stream.rng.random(starts.shape)))
        return np.array(path)[lengths]

    def coupled_step(self, pairs, steps, stream):
        stream.spend(2 * len(pairs) * steps)
        for _ in range(steps):
            pairs = self._next(pairs, stream.rng.random((len(pairs), 1, pairs.shape[2])))
        return pairs

    def affordable_steps(self, run_steps):
        return 4 * run_steps

    def log_density(self, states):
        return self._logp[self._sites, states].sum(axis=1)

    def dispersed_starts(self, count, rng):
        return rng.integers(self._sizes, size=(count, len(self._sizes)))


def product_outcome(family, seed):
    """Whether the default call bounds a chain beside 20 to 80 fast ones, and whether it misses."""
    rng = np.random.default_rng([seed, *family.encode()])
    fast = [_independent(rng) for _ in range(rng.integers(20, 80))]
    factors = [random_chain(family, rng), *(Chain("", _holding(each, 0.2)) for each in fast)]
    matrices, laws = [each.matrix for each in factors], [each.pi.astype(float) for each in factors]
    result = gd.mixing_bounds(
        Product(matrices, laws), draws=4000, random_seed=seed, cores=1, progressbar=False
    )
    lower, upper = result.t_rel_bulk_lower.item(), result.t_rel_bulk_upper.item()
    most = max(map(_contraction_time, matrices, laws, strict=True))
    return upper < math.inf, lower > most or upper < factors[0].t_rel_bulk[0]


def _python_step(matrix):
    reached = np.cumsum(matrix, axis=1)[:, :-1].tolist()
    return lambda state, rng: bisect.bisect_right(reached[state], rng.random())


def make_oracle(chain, source, budget, rng):
    if source == "matrix":
        return gd.from_matrix(chain.matrix)
    if source in UNLISTED_SOURCES:
        return RowOracle(chain, source == "rows with moves")
    # A true declaration may also be left out.
    known = {
        "logp": None if source.endswith("no logp") else chain.logp + 100 * rng.normal(),
        "reversible": chain.reversible and (source.endswith("no logp") or rng.random() < 0.7),
        "lazy": chain.lazy and rng.random() < 0.7,
    }
    if source.startswith("function"):
        return gd.from_function(_python_step(chain.matrix), len(chain.matrix), **known)
    paths, count = [], int(rng.choice([1, 4]))
    for start in rng.integers(chain.size, size=count):
        order = np.roll(np.arange(chain.size), -start)
        paths.append(
            order[chains.simulate(chain.matrix[np.ix_(order, order)], budget // count, rng)]
        )
    return gd.from_path(paths, chain.size, **known)


def applies(method, source, chain):
    """Whether the method has to answer. It refuses the other cases."""
    if source in UNLISTED_SOURCES:
        return method in ("auto", "conductance", "coupling", *SEARCHES)
    if method in (*SEARCHES, "coupling"):
        return not source.startswith("path")
    if method == "exact":
        return source == "matrix"
    if method.startswith("ucpi"):
        return source == "matrix" or (chain.reversible and source.endswith("no logp"))
    if method == "auto":
        return source != "path, no logp" or chain.reversible
    return not source.endswith("no logp")


def run_method(method, oracle, budget, delta, rng):
    """The figures of one call."""
    options = {"budget": budget, "delta": delta, "cores": 1, "progressbar": False}
    options["random_seed"] = int(rng.integers(2**31))
    if method.startswith("ucpi("):
        start = rng.dirichlet(np.full(oracle.n_states, 8)) if "start" in method else None
        result = gd.ucpi(oracle, start=start, **options)
    else:
        goal = {"draws": DRAWS, "chains": CHAINS, "min_ess": MIN_ESS}
        result = gd.mixing_bounds(oracle, method=method, **goal, **options)
    figures = {name: value.item() for name, value in result.variables.items() if not value.ndim}
    return figures | {name: result.attrs[name] for name in ("draws", "chains", "min_ess", "start")}


# Scoring

_FIGURES = (
    *(
        f"{name}_{side}"
        for name in ("t_rel", "t_rel_core", "t_rel_bulk", "t_mix")
        for side in ("lower", "upper")
    ),
    *("ess_floor", "ess_ceiling", "draws_needed"),
)


class Outcome(NamedTuple):
    method: str
    source: str
    family: str
    #: The chain's number within its family, which with the seed reproduces it.
    number: int
    #: The verdict that the chain deserves.
    deserved: str
    #: The figures on the wrong side of the truth.
    missed: tuple = ()
    contradicted: bool = False
    finite_upper: bool = False
    telling_lower: bool = False
    decided: bool = False
    #: What may never happen, whatever δ is.
    fault: str | None = None


def _judge(figures, chain, budget):
    """The fields of an :class:`Outcome` that depend on the result."""
    kind, verdict = figures["gap_kind"], figures["verdict"]
    truths = {"t_rel": chain.t_rel(kind), "t_mix": chain.t_mix}
    # The time of a single state is a convention, which no other figure has to respect.
    if chain.core is not None and chain.core.size > 1:
        truths["t_rel_core"] = chain.core.t_rel(kind)
    missed = [f"{x}_lower" for x, true in truths.items() if figures[f"{x}_lower"] > _SLACK * true]
    missed += [f"{x}_upper" for x, true in truths.items() if _SLACK * figures[f"{x}_upper"] < true]
    least, most = chain.t_rel_bulk
    missed += ["t_rel_bulk_lower"] * (figures["t_rel_bulk_lower"] > most)
    missed += ["t_rel_bulk_upper"] * (figures["t_rel_bulk_upper"] < least)

    n_draws = figures["draws"] * figures["chains"]

    def some_ess_under(ess):
        tau = n_draws / ess if ess else math.inf
        if tau <= _SLACK * chain.tau + 1e-12:
            return True
        # The variance method measures the ESS at the length of the run.
        return kind == "poincare" and tau <= chain.tau_of_run

    def every_ess_over(ess):
        return not ess or ess * (chain.tau - 1e-12) <= _SLACK * n_draws

    missed += [] if every_ess_over(figures["ess_floor"]) else ["ess_floor"]
    missed += [] if some_ess_under(figures["ess_ceiling"]) else ["ess_ceiling"]
    holds = {
        "torpid": lambda: chain.t_mix >= figures["draws"],
        "rapid": lambda: (
            every_ess_over(figures["min_ess"])
            and (figures["start"] == "given" or chain.arrives_within(figures["draws"]))
        ),
        "slow": lambda: some_ess_under(figures["min_ess"]),
    }
    faults = {
        "a sound chain was called biased": verdict == "biased",
        "a figure is NaN": any(math.isnan(figures[name]) for name in _FIGURES),
        "the budget was exceeded": figures["n_transitions"] > budget,
        "a chain was taken for reversible": kind == "absolute" and not chain.reversible,
    }
    least_tau = n_draws / max(figures["ess_ceiling"], 1e-300)
    return {
        "missed": tuple(missed),
        "contradicted": verdict in holds and not holds[verdict](),
        "finite_upper": min(figures["t_rel_upper"], figures["t_rel_bulk_upper"]) < math.inf,
        "telling_lower": max(
            least_tau, *(figures[f"{x}_lower"] for x in ("t_rel", "t_rel_bulk", "t_mix"))
        )
        > 2,
        "decided": verdict in holds,
        "fault": next((fault for fault, found in faults.items() if found), None),
    }


class Call(NamedTuple):
    #: Method, source, family and number.
    labels: tuple
    chain: Chain
    budget: int
    #: The result's figures, or what was raised instead.
    figures: dict | Exception


def calls(families, sources, methods, numbers, budgets, *, delta=DELTA, seed=0):
    """A call for each chain, source and method that applies. Each is seeded by its own labels."""

    def rng_for(*labels):
        return np.random.default_rng([seed, *"/".join(map(str, labels)).encode()])

    for family, number in itertools.product(families, numbers):
        chain = random_chain(family, rng_for(family, number))
        for source in sources:
            rng = rng_for(source, family, number)
            budget = int(rng.choice(budgets))
            oracle = make_oracle(chain, source, budget, rng)
            for method in (each for each in methods if applies(each, source, chain)):
                labels = method, source, family, number
                try:
                    figures = run_method(method, oracle, budget, delta, rng_for(*labels))
                except Exception as error:
                    figures = error
                yield Call(labels, chain, budget, figures)


def score(call):
    chain = call.chain
    deserved = "torpid" if chain.t_mix >= DRAWS else "slow" if chain.tau > TAU_LIMIT else "rapid"
    if isinstance(call.figures, Exception):
        return Outcome(*call.labels, deserved, fault=repr(call.figures))
    return Outcome(*call.labels, deserved, **_judge(call.figures, chain, call.budget))


def complaints(outcomes, delta=DELTA):
    """All that is wrong with a battery's outcomes."""
    found = [f"{each[:4]}: {each.fault}" for each in outcomes if each.fault]
    # A fault in one kind of chain or oracle would drown in its method's total.
    groups = defaultdict(list)
    for each in outcomes:
        for kind in [(), (each.source,), (each.family,), (each.deserved,)]:
            groups[each.method, *kind].append(each)
    for key, group in groups.items():
        runs, tally = len(group), _tally(group)
        allowed = 0 if key[0] == "exact" else stats.binom.isf(_FALSE_ALARM, runs, delta)
        found += [
            f"{key}: {tally[name]} {name} in {runs} runs"
            for name in ("missed", "contradicted")
            if tally[name] > allowed
        ]
        owed = ["finite_upper"] * (key[0] not in LOWER) + ["telling_lower"] * (key[0] not in UPPER)
        found += [
            f"{key}: only {tally[name]} {name} in {runs} runs"
            for name in owed
            if len(key) == 1 and tally[name] < _LEAST_INFORMATIVE * runs
        ]
    return found


_COLUMNS = {
    "missed": "Misses",
    "finite_upper": "Finite upper bounds",
    "telling_lower": "Lower bounds over 2",
    "decided": "Decided verdicts",
    "contradicted": "Contradicted verdicts",
}


def _tally(outcomes):
    return Counter(name for each in outcomes for name in _COLUMNS if getattr(each, name))


def table(outcomes):
    """The outcomes per method, in Markdown. Spaces that are not listed have rows of their own."""
    rows = [["Method", "Runs", *_COLUMNS.values()], ["---"] * (2 + len(_COLUMNS))]
    for sources, remark in [(LISTED_SOURCES, ""), (UNLISTED_SOURCES, ", space not listed")]:
        for method in METHODS:
            if group := [x for x in outcomes if x.method == method and x.source in sources]:
                tally = _tally(group)
                rows.append([f"`{method}`{remark}", len(group), *(tally[x] for x in _COLUMNS)])
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)
