"""Random PyMC runs whose posteriors are known exactly, judged by what their user cares about.

Nothing here asks the package for a truth. Each family draws a model, and then several runs of it,
with far or bad starts, short or no tuning, thinning and cuts.
"""

import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats
from scipy.sparse import csgraph

from tests.running import check, sample

#: Standard errors beyond which a mean is wrong, and within which it is right.
WRONG, RIGHT = 5.0, 3.0


class Quantity(NamedTuple):
    of: Callable
    mean: float
    sd: float


class Problem(NamedTuple):
    model: pm.Model
    quantities: list[Quantity]
    #: Draws initial values, which are far or bad ones.
    start: Callable
    #: The mass that the sampler cannot reach from these draws.
    out_of_reach: Callable = lambda draws: 0.0
    #: There is no bottleneck, so a run with a large ESS comes from a fast sampler.
    open: bool = True
    #: Draws a ``support=``, and gives the mass that it leaves out.
    support: Callable | None = None
    #: The bulk relaxation time is at least this many steps.
    least_bulk: float = 1


def tabulated(read, values, chances):
    """The mean, the second moment and two tail probabilities of a function with a known law."""
    values, order = np.asarray(values, dtype=float), np.argsort(values)
    mean = chances @ values
    low, high = values[order][np.searchsorted(chances[order].cumsum(), [0.1, 0.9])]
    functions = [lambda x: x, lambda x: (x - mean) ** 2, lambda x: x <= low, lambda x: x >= high]
    return [
        Quantity(
            lambda draws, f=f: f(read(draws)).astype(float),
            chances @ f(values),
            np.sqrt(chances @ (f(values) - chances @ f(values)) ** 2),
        )
        for f in functions
    ]


def of_count(name, values, log_weights):
    return tabulated(lambda draws: draws[name], values, special.softmax(log_weights))


def cut_between(name, values, log_weights):
    chances = special.softmax(log_weights)

    def support(rng):
        last = values[np.searchsorted(chances.cumsum(), rng.choice([0.3, 0.95, 1 - 1e-7]))]
        return {name: range(int(last) + 1)}, chances[values > last].sum()

    return support


def random_table(rng):
    """A few small variables under a random energy, of which some states may be impossible."""
    count, size = [(3, 3), (5, 2), (2, 5), (7, 2)][rng.integers(4)]
    log_weights = rng.choice([0.5, 1.5, 4, 8]) * rng.normal(size=size**count)
    log_weights[1:][rng.random(size**count - 1) < rng.choice([0, 0, 0.3, 0.7])] = -np.inf
    states = np.array(list(np.ndindex(*[size] * count)))
    strides, chances = size ** np.arange(count)[::-1], special.softmax(log_weights)
    with pm.Model() as model:
        settings = {"shape": count, "initval": states[0]}
        if size == 2:
            x = pm.Bernoulli("x", 0.5, **settings)
        else:
            x = pm.Categorical("x", np.full(size, 1 / size), **settings)
        pm.Potential("energy", pt.as_tensor(log_weights)[(pt.clip(x, 0, size - 1) * strides).sum()])
    possible = np.flatnonzero(chances)
    weights = chances[possible]
    neighbours = (states[possible, None] != states[possible]).sum(axis=2) == 1
    classes = csgraph.connected_components(neighbours)[1]
    # The rates of a Metropolis sweep, made symmetric.
    rates = neighbours * np.minimum(1, weights / weights[:, None]) / (size - 1)
    laplacian = np.diag(rates.sum(axis=1)) - np.sqrt(rates * rates.T)
    gap = np.append(np.linalg.eigvalsh(laplacian), np.inf)[1]

    def out_of_reach(draws):
        visited = classes[np.isin(possible, draws["x"] @ strides)]
        return weights[~np.isin(classes, visited)].sum()

    quantities = [
        each
        for site in range(count)
        for each in tabulated(lambda draws, at=site: draws["x"][..., at], states[:, site], chances)
    ]
    return Problem(
        model, quantities, lambda rng: {"x": states[rng.choice(possible)]}, out_of_reach, gap > 0.5
    )


def wide_population(rng):
    most, seen = int(rng.choice([200, 3000, 20_000])), rng.binomial(rng.integers(10, 90), 0.7, 5)
    with pm.Model() as model:
        pm.Binomial("seen", pm.DiscreteUniform("n", 0, most), 0.7, observed=seen)
    values = np.arange(most + 1)
    log_weights = stats.binom.logpmf(seen, values[:, None], 0.7).sum(axis=1)
    return Problem(
        model,
        of_count("n", values, log_weights),
        lambda rng: {"n": int(seen.max() + rng.choice([3, 40, 100]))},
        support=cut_between("n", values, log_weights),
    )


def open_count(rng):
    mean, shape = rng.choice([1, 6, 40]), rng.choice([3, 1000])
    with pm.Model() as model:
        pm.NegativeBinomial("n", mu=mean, alpha=shape)
    values = np.arange(5000)
    log_weights = stats.nbinom.logpmf(values, shape, shape / (shape + mean))
    return Problem(
        model,
        of_count("n", values, log_weights),
        lambda rng: {"n": int(mean * rng.choice([1, 10, 60]))},
        support=cut_between("n", values, log_weights),
    )


def _missed_well(name, divide, upper_mass):
    def out_of_reach(draws):
        above = draws[name] > divide
        return upper_mass * (not above.any()) + (1 - upper_mass) * above.all()

    return out_of_reach


def two_counts(rng):
    """A second mode far beyond the first, which may hold next to nothing or nearly all."""
    means, weight = [5, rng.choice([200, 900])], rng.choice([1e-6, 0.004, 0.1, 0.9])
    with pm.Model() as model:
        pm.Mixture("n", [1 - weight, weight], pm.Poisson.dist(means), initval=5)
    values = np.arange(2000)
    log_weights = special.logsumexp(
        stats.poisson.logpmf(values[:, None], means), b=[1 - weight, weight], axis=1
    )
    quantities = of_count("n", values, log_weights)
    return Problem(
        model,
        # A mode of no mass is no part of any moment that a user could hope for.
        quantities[2:] if weight < 1e-3 else quantities,
        lambda rng: {"n": int(rng.choice(means))},
        _missed_well("n", 60, weight),
        weight < 1e-3,
        cut_between("n", values, log_weights),
    )


def _indicators(name, chances):
    return [
        Quantity(lambda draws, at=at: draws[name][..., at], chance, np.sqrt(chance * (1 - chance)))
        for at, chance in enumerate(chances)
    ]


def many_switches(rng):
    """Too many to list. The first three may earn a reward when all of them are on."""
    prior = np.append([1e-3] * 3, rng.uniform(0.05, 0.6, 27))
    mass = rng.choice([0, 0, 0.02, 0.6])
    with pm.Model() as model:
        on = pm.Bernoulli("on", prior)
        pm.Potential("reward", np.log1p(mass / (1 - mass) * 1e9) * on[:3].prod())
    chances = np.append(mass + (1 - mass) * prior[:3], prior[3:])
    return Problem(
        model,
        _indicators("on", chances),
        lambda rng: {"on": np.append([0, 0, 0], rng.random(27) < 0.9).astype(int)},
        lambda draws: mass * (not draws["on"][..., :3].all(axis=-1).any()),
        not mass,
        # A switch that is flipped by itself has the eigenvalue 1 − 0.8/max(p, 1 − p).
        least_bulk=-1 / np.log(np.abs(1 - 0.8 / np.maximum(prior, 1 - prior)[3:]).max()),
    )


def fixed_total(rng):
    """No single flip keeps the total, unless the constraint has some slack."""
    count, total, slack = int(rng.choice([8, 26])), 3, int(rng.integers(2))
    first = (np.arange(count) < total).astype(int)
    with pm.Model() as model:
        on = pm.Bernoulli("on", 0.5, shape=count, initval=first)
        allowed = (on.sum() <= total) & (on.sum() >= total - slack * total)
        pm.Potential("total", pt.switch(allowed, 0.0, -np.inf))
    totals = np.arange(total - slack * total, total + 1)
    chance = np.average(totals, weights=special.comb(count, totals)) / count
    return Problem(
        model,
        _indicators("on", np.full(count, chance)),
        lambda rng: {"on": rng.permutation(first)},
        lambda draws: 0.9 * (not slack),
        bool(slack) and count == 8,
    )


def _of_normal_mixture(name, weights, means, sds):
    edges = np.linspace(min(means - 9 * sds), max(means + 9 * sds), 20_001)
    chances = np.diff(stats.norm.cdf(edges[:, None], means, sds) @ weights)
    return tabulated(lambda draws: draws[name], (edges[1:] + edges[:-1]) / 2, chances)


def switched_normal(rng):
    """A mixed model whose two wells may overlap or lie far apart."""
    chance, distance = rng.choice([0.01, 0.3, 0.8]), rng.choice([0.5, 1.5, 5, 14])
    with pm.Model() as model:
        pm.Normal("x", distance * pm.Bernoulli("z", chance), 1)
    law = np.array([1 - chance, chance]), np.array([0, distance]), np.ones(2)
    return Problem(
        model,
        _of_normal_mixture("x", *law) + of_count("z", np.arange(2), np.log(law[0])),
        lambda rng: {"z": int(rng.integers(2)), "x": rng.choice([-30.0, 3.0, 60.0])},
        _missed_well("z", 0.5, chance) if distance > 10 else lambda draws: 0.0,
        distance < 2,
    )


def imputed_count(rng):
    """A rate with a Gamma prior, and one count that is missing."""
    seen = rng.poisson(rng.choice([2, 15]), 12)
    shape, rate = 2 + seen.sum(), 0.2 + len(seen)
    with pm.Model() as model:
        mean = pm.Gamma("mean", 2, 0.2)
        pm.Poisson("seen", mean, observed=seen)
        pm.Poisson("missing", mean)
    values = np.arange(400)
    quantities = of_count("missing", values, stats.nbinom.logpmf(values, shape, rate / (rate + 1)))
    quantities.append(Quantity(lambda draws: draws["mean"], shape / rate, np.sqrt(shape) / rate))
    return Problem(model, quantities, lambda rng: {"missing": int(rng.choice([0, 80, 900]))})


def continuous_wells(rng):
    weight, distance = rng.choice([1e-7, 0.01, 0.4]), rng.choice([1.5, 25])
    law = (
        np.array([1 - weight, weight]),
        np.array([0, distance]),
        np.array([1, rng.uniform(0.5, 2)]),
    )
    with pm.Model() as model:
        pm.NormalMixture("x", law[0], law[1], law[2], initval=0.0)
    return Problem(
        model,
        # A well of no mass adds under 1e-4 to the variance, so the moments count here too.
        _of_normal_mixture("x", *law),
        lambda rng: {"x": rng.choice([-40.0, -6.0, float(distance)])},
        _missed_well("x", distance / 2, weight) if distance > 10 else lambda draws: 0.0,
        distance < 10 or weight < 1e-3,
    )


FAMILIES = (
    *(random_table, wide_population, open_count, two_counts, many_switches, fixed_total),
    *(switched_normal, imputed_count, continuous_wells),
)


class Outcome(NamedTuple):
    family: str
    settings: str
    verdict: str
    reason: str
    #: The run must not pass; it must pass.
    wrong: bool = False
    healthy: bool = False
    #: It has a bulk relaxation time that is finite, and that is under the truth.
    bounded: bool = False
    wrong_bound: bool = False

    @property
    def passed(self):
        return self.verdict in ("rapid", "no_trap_found")

    @property
    def fault(self):
        if self.verdict == "crash":
            return "crash"
        if self.wrong_bound:
            return "wrong bound"
        if self.wrong and self.passed:
            return "wrong pass"
        return "false alarm" if self.healthy and not self.passed else None


def one_run(family, problem, seed):
    rng = np.random.default_rng(seed)
    settings = {
        "tune": int(rng.choice([0, 20, 500, 1000], p=[0.2, 0.15, 0.3, 0.35])),
        "draws": int(rng.choice([500, 1000, 3000])),
        "chains": int(rng.choice([2, 4])),
        "initvals": problem.start(rng) if rng.random() < 0.5 else None,
    }
    thinning = int(rng.choice([1, 1, 1, 2, 3]))
    support, left_out = (
        problem.support(rng) if problem.support and rng.random() < 0.3 else (None, 0)
    )
    idata = sample(problem.model, random_seed=rng, **settings)
    idata = idata.sel(draw=slice(None, None, thinning))
    described = f"seed {seed}, {settings}, thinning {thinning}, support {support}"
    try:
        result = check(problem.model, None, idata, support=support, random_seed=rng)
    except Exception:
        return Outcome(family, described, "crash", traceback.format_exc())
    draws = {name: np.asarray(values) for name, values in idata["posterior"].items()}
    series = [np.asarray(each.of(draws), dtype=float) for each in problem.quantities]
    least = min(float(az.ess(each, method="mean")) for each in series)
    claimed = result.ess_floor.item() if result.verdict == "rapid" else least
    errors = np.array(
        [
            # An event of less than 0.1% may well be seen twice as often, or never.
            max(abs(values.mean() - each.mean) - 2e-3, 0) / max(each.sd, 1e-12)
            for values, each in zip(series, problem.quantities, strict=True)
        ]
    )
    beyond = problem.out_of_reach(draws) > 1e-3
    wrong = beyond or left_out > 1e-3 or errors.max() > WRONG / np.sqrt(claimed)
    fast = problem.open and least > 2 * result.attrs["min_ess"]
    healthy = fast and not wrong and errors.max() < RIGHT / np.sqrt(least)
    # A region of real mass that the sampler does not reach is remembered for longer than the run.
    split = 0.05 <= problem.out_of_reach(draws) <= 0.95
    least_bulk = max(problem.least_bulk / thinning, split * len(series[0][0]))
    upper = result.t_rel_bulk_upper.item() / result.attrs["steps_per_draw"]
    verdict, reason = result.verdict.item(), result.reason.item()
    return Outcome(
        family, described, verdict, reason, wrong, healthy, upper < np.inf, upper < least_bulk
    )


def of_one_model(family, seed, runs):
    """The outcomes of several runs of one random model, which share its compilation."""
    key = [seed, FAMILIES.index(family)]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        problem = family(np.random.default_rng(key))
        return [one_run(family.__name__, problem, [*key, run]) for run in range(runs)]


def tally(outcomes):
    counts = Counter(each.fault for each in outcomes if each.fault)
    return {
        "runs": len(outcomes),
        "must fail": sum(each.wrong for each in outcomes),
        "wrong pass": counts["wrong pass"],
        "must pass": sum(each.healthy for each in outcomes),
        "false alarm": counts["false alarm"],
        "bulk bounds": sum(each.bounded for each in outcomes),
        "wrong bound": counts["wrong bound"],
        "crash": counts["crash"],
    }
