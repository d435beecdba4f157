"""A run whose draws follow the masses of regions that its sampler cannot pass between."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from pymc_gapdiag.adapters.options import Options
from pymc_gapdiag.estimators.base import observe
from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.inputs.validation import whole_number
from pymc_gapdiag.oracles.record import REPAIRED
from pymc_gapdiag.oracles.subject import Subject
from pymc_gapdiag.planning.request import Request
from pymc_gapdiag.report.regions import as_initvals
from pymc_gapdiag.report.storage import GROUP, group_of, posterior_of
from pymc_gapdiag.results.thresholds import MINOR_MASS
from pymc_gapdiag.runtime.simulator import RandomSeed, Simulator
from pymc_gapdiag.search.atlas import Atlas
from pymc_gapdiag.search.regions import Region
from pymc_gapdiag.search.traps import Search

from .checking import prepare
from .reading import read

_MAX_REGIONS = 24
#: Times that of a check's search, so that a repair which the check advised does not give up.
_EFFORT = 3
#: A mass's range is this many standard errors wide.
_RANGE_ERRORS = 6
#: Of the draws that a region is due, the runs must hold this share. The others are repeats.
_LEAST_FRESH = 0.1


def repair(
    idata: Any,
    *,
    model: Any = None,
    step: Any = None,
    draws: int | None = None,
    chains: int | None = None,
    tune: int = 1000,
    exchangeable: Sequence[Any] | None = None,
    random_seed: RandomSeed = None,
    cores: int | None = None,
    progressbar: bool = True,
    **kwargs: Any,
) -> Any:
    """Sample each region of real mass afresh, and mix the draws by the regions' masses.

    The regions are searched for as in :func:`check_mixing`, and those that a check of ``idata`` has
    found are kept. Your sampler is then tuned and run in each,
    and every draw counts for the region where it lies.

    Parameters
    ----------
    idata : DataTree
        The run that missed a region, or whose chains are split. It is left as it is.
    model, step, exchangeable
        As for :func:`check_mixing`.
    draws, chains : int, optional
        The size of the result, and of the run in each region. The default is that of ``idata``.
    tune : int
    random_seed, cores, progressbar
        As for :func:`mixing_bounds`.
    **kwargs
        For ``pm.sample``, such as ``target_accept``.

    Returns
    -------
    DataTree
        Its draws are no Markov chain, and ArviZ's ESS cannot see the error of the masses. The group
        ``repair`` has each region's ``mass`` and its range, the ``region`` of each draw, and
        ``ess_cap``, the ESS that the masses are good for.

    Raises
    ------
    ValueError
        If the regions are too many to find or to sample, or could not be weighed.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_gapdiag as gd
    >>> with pm.Model():
    ...     x = pm.NormalMixture("x", w=[0.3, 0.7], mu=[0, 40], sigma=1, initval=0)
    ...     idata = pm.sample(random_seed=1, progressbar=False)
    ...     repaired = gd.repair(idata, random_seed=1, progressbar=False)
    >>> round(float((repaired["posterior"]["x"] > 20).mean()), 1)
    0.7

    References
    ----------
    Meng and Wong (1996). Simulating ratios of normalizing constants via a simple identity.
    Statistica Sinica 6. The regions are weighed by their bridge sampling.
    """
    if selecting := sorted(kwargs.keys() & {"var_names", "group"}):
        raise TypeError(
            f"repair takes no {selecting[0]}=: it samples and weighs every region of the whole "
            "posterior, copies under a symmetry included."
        )
    record = read(idata)
    draws = whole_number(record.n_draws if draws is None else draws, "draws")
    chains = whole_number(record.n_chains if chains is None else chains, "chains")
    request = Request.checked("auto", None, None, 0.01, record.n_draws, record.n_chains, None)
    with Simulator(random_seed, cores, progressbar=progressbar) as simulator:
        allowance = request.allowance(simulator)
        subject = prepare(
            model,
            step,
            record,
            Options(None, None, exchangeable, listed=False),
            simulator,
            allowance,
        )
        if subject.variables is None or subject.run is None or subject.known_bias:
            raise ValueError(
                "Only a run of a PyMC sampler that preserves its posterior can be repaired."
            )
        search = Search(subject, request.goal, simulator, allowance, method=None, judge_run=True)
        atlas = search.explore(subject.run, effort=_EFFORT)
        if len(known := _found_earlier(idata, subject)):
            search.visit(known)
        heavy = _heavy_regions(search, atlas)
        rng, cores = simulator.rng(), simulator.cores

    from pymc_gapdiag.adapters.steps.assignment import sample

    options = {"tune": whole_number(tune, "tune", least=0), "init": "adapt_diag", **kwargs}

    def run_in(region: Region, **more: Any) -> tuple[Any, Array]:
        start = _start(subject, region)
        run, _ = sample(
            model, step, draws, chains, rng, cores, progressbar, initvals=start, **options, **more
        )
        return run, _places(subject, atlas, heavy, run)

    samples = [run_in(region) for region in heavy]
    if step is None and subject.divergent and "target_accept" not in kwargs:
        # NUTS tunes itself out of a narrow region beside a wide one, unless its steps are short.
        for number, region in enumerate(heavy):
            held = sum(np.count_nonzero(places == number) for _, places in samples)
            if held < region.mass * chains * draws * _LEAST_FRESH:
                samples[number] = run_in(region, target_accept=0.99)
    runs, places = [run for run, _ in samples], np.concatenate([each for _, each in samples])
    masses = np.array([[each.mass, *atlas.mass_range(each)] for each in heavy])
    chosen, labels = _by_mass(places, masses[:, 0], chains * draws, rng)
    return _assembled(runs, chosen.reshape(chains, draws), labels.reshape(chains, draws), masses)


def _found_earlier(idata: Any, subject: Subject) -> Array:
    """A state in each region that a check of this run found, which a new search may miss."""
    variables, result = subject.variables, group_of(idata, GROUP)
    assert variables is not None
    if result is None or "region_start" not in result:
        return np.empty(0)
    rows = result["region_start"].to_numpy()[result["region_mass"].to_numpy() >= MINOR_MASS]
    starts = [as_initvals(row, variables.types) for row in rows if not np.isnan(row).any()]
    if not starts or rows.shape[1] != len(variables.elements):
        return np.empty(0)
    return variables.free_states({name: np.array([e[name] for e in starts]) for name in starts[0]})


def _heavy_regions(search: Search, atlas: Atlas) -> list[Region]:
    heavy = [each for each in search.regions if each.mass >= MINOR_MASS]
    if not search.is_through or len(heavy) > _MAX_REGIONS:
        raise ValueError(
            "The mass lies in too many regions to find and sample each. Use a step that passes "
            "between them."
        )
    if any(np.ptp(atlas.mass_range(each)) > 0.5 for each in heavy):
        raise ValueError("The regions could not be weighed, so their draws cannot be mixed.")
    return heavy


def _start(subject: Subject, region: Region) -> dict[str, Array]:
    assert subject.variables is not None
    values = subject.variables.values(region.states[[region.typical]])[0]
    return as_initvals(values, subject.variables.types)


def _places(subject: Subject, atlas: Atlas, heavy: list[Region], run: Any) -> Array:
    """For each draw, the position in ``heavy`` of the region where it lies, or -1."""
    assert subject.variables is not None
    draws = {name: np.concatenate(values) for name, values in read(run).draws.items()}
    positions = np.array([heavy.index(each) if each in heavy else -1 for each in atlas.regions])
    return positions[atlas.assign(observe(subject.sampler, subject.variables.states(draws)))]


def _by_mass(
    places: Array, masses: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Which draws to keep, and their regions. A region's are evenly spaced and in order."""
    labels = np.searchsorted(masses.cumsum() / masses.sum(), (np.arange(count) + 0.5) / count)
    labels, chosen = rng.permutation(labels), np.empty(count, dtype=int)
    for number in np.unique(labels):
        own, wanted = np.flatnonzero(places == number), np.count_nonzero(labels == number)
        if len(own) < wanted * _LEAST_FRESH:
            raise ValueError(
                f"The sampler does not stay in region {number}, which holds {masses[number]:.1%} "
                "of the mass. Raise target_accept, or use a step with smaller moves."
            )
        chosen[labels == number] = own[np.arange(wanted) * len(own) // wanted]
    return chosen, labels


def _assembled(runs: list[Any], chosen: Array, labels: Array, masses: Array) -> Any:
    size = dict(zip(("chain", "draw"), chosen.shape, strict=True))
    coords = {name: np.arange(count) for name, count in size.items()}
    picked = {
        name: xr.DataArray(index, dims=list(size))
        for name, index in zip(size, np.divmod(chosen, size["draw"]), strict=True)
    }
    groups = {}
    for name in ("posterior", "sample_stats", "observed_data", "constant_data"):
        if (group := group_of(runs[0], name)) is not None and "draw" in group.dims:
            parts: list[Any] = [group_of(run, name) for run in runs]
            joined = xr.concat(parts, "chain")
            group = joined.drop_vars(list(size)).isel(picked).assign_coords(coords)
        groups[name] = group
    mass, lower, upper = masses.T
    # A share p from n independent draws has the variance p(1 − p)/n.
    variance = np.maximum(((upper - lower) / _RANGE_ERRORS) ** 2, 1e-300)
    cap = (mass * (1 - mass) / variance).min() if len(mass) > 1 else math.inf
    table = {"mass": mass, "mass_lower": lower, "mass_upper": upper}
    groups["repair"] = xr.Dataset(
        {name: ("found_region", values) for name, values in table.items()}
        | {"region": (list(size), labels), "ess_cap": min(cap, labels.size)},
        coords,
    )
    attributes = posterior_of(runs[0]).attrs | REPAIRED
    groups["posterior"] = groups["posterior"].assign_attrs(attributes)  # type: ignore[union-attr]
    return xr.DataTree.from_dict(
        {name: group for name, group in groups.items() if group is not None}
    )
