"""The search on multimodal models, beside sequential Monte Carlo and a nested sampler.

    python -m benchmarks.search [--data N] [--seeds N] [--cores N] [found|peers|masses] [MODEL ...]

Times are CPU seconds on one core, and wall seconds otherwise.
"""

import argparse
import logging
import sys
import time

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

import pymc_gapdiag as gd
from benchmarks.common import table
from tests import multimodal
from tests.running import check, sample

MODELS = (*multimodal.CASES, *multimodal.TUNED_ON, *multimodal.HELD_BACK)
PASSING = ("rapid", "no_trap_found")
#: Both of their regions hold real mass, so a run in the heavier one fails too.
SHARED = (multimodal.narrow_well, multimodal.twins)


def timed(cores, function, *arguments, **options):
    clock = time.process_time if cores == 1 else time.perf_counter
    began = clock()
    return function(*arguments, cores=cores, **options), clock() - began


def in_heavy_region(draws, modes):
    name, _, index = modes.element.removesuffix("]").partition("[")
    values = np.asarray(draws[name])[..., int(index)] if index else np.asarray(draws[name])
    return np.abs(values - modes.value) < modes.within


def names_heavy_region(result, modes):
    return abs(gd.regions(result)[modes.element][0] - modes.value) < modes.within


def found(define, options):
    """Runs that found the heavy region by themselves are left out."""
    counts, ratios = np.zeros(6, dtype=int), []
    for data in range(options.data):
        model, modes = multimodal.built(define, data)
        idata, sampling = timed(
            options.cores, sample, model, initvals=modes.wrong, init="adapt_diag", tune=1000
        )
        missed = in_heavy_region(idata["posterior"], modes).mean() < 0.05
        for seed in range(options.seeds * int(missed)):
            result, checking = timed(options.cores, check, model, None, idata, random_seed=seed)
            named = result.verdict == "torpid" and names_heavy_region(result, modes)
            counts[:3] += 1, bool(named), result.verdict in PASSING
            ratios.append(checking / sampling)
            if not named:
                print(define.__name__, data, seed, result.reason.item(), file=sys.stderr)
        if data == 0 and define not in SHARED:
            right = sample(model, initvals=modes.right, init="adapt_diag", tune=1000)
            result = check(model, None, right)
            counts[3:5] += 1, result.verdict not in PASSING
            if result.verdict not in PASSING:
                print(define.__name__, "right", result.reason.item(), file=sys.stderr)
    return *counts[:5], float(np.median(ratios or np.nan)), max(ratios, default=np.nan)


def nested(model, modes, seed, cores):
    """dynesty at its defaults, where every prior has an inverse distribution function."""
    import dynesty

    shapes = [model.initial_point()[value.name].shape for value in model.value_vars]
    ends, row = np.cumsum([np.prod(shape, dtype=int) for shape in shapes]), pt.vector("row")
    pieces = {
        rv: row[end - np.prod(shape, dtype=int) : end].reshape(shape)
        for rv, shape, end in zip(model.free_RVs, shapes, ends, strict=True)
    }
    quantiles = pt.concatenate([pm.icdf(rv, piece).ravel() for rv, piece in pieces.items()])
    terms = [pm.logp(rv, model.rvs_to_values[rv]) for rv in model.observed_RVs] + model.potentials
    likelihood = graph_replace(
        sum(term.sum() for term in terms),
        {rv: rv.type.filter_variable(p) for rv, p in pieces.items()},
    )
    sampler = dynesty.NestedSampler(
        pm.compile([row], likelihood),
        pm.compile([row], quantiles),
        ends[-1],
        rstate=np.random.default_rng(seed),
    )
    sampler.run_nested(print_progress=False, maxcall=500_000)
    draws = np.split(sampler.results.samples_equal(), ends[:-1], axis=1)
    names = (rv.name for rv in model.free_RVs)
    return {
        name: each.reshape(-1, *shape)
        for name, each, shape in zip(names, draws, shapes, strict=True)
    }


def by_smc(model, modes, seed, cores):
    settings = {"chains": 1, "progressbar": False, "compute_convergence_checks": False}
    return pm.sample_smc(model=model, random_seed=seed, cores=cores, **settings)["posterior"]


def peers(define, options):
    """A peer finds the region if it puts a third of its draws there. Each time is warm."""
    model, modes = multimodal.built(define, 0)
    idata = sample(model, initvals=modes.wrong, init="adapt_diag", tune=300)
    ours = [
        timed(1, check, model, None, idata, random_seed=seed) for seed in range(options.seeds + 1)
    ][1:]
    cells = [sum(names_heavy_region(each, modes) for each, _ in ours), min(t for _, t in ours)]
    # dynesty takes a minute or so, and runs once.
    for peer, seeds in ((by_smc, options.seeds), (nested, 1)):
        try:
            runs = [timed(1, peer, model, modes, seed) for seed in range(seeds)]
        except Exception as error:  # a flat prior, a discrete variable, or no inverse
            print(define.__name__, peer.__name__, repr(error)[:100], file=sys.stderr)
            cells += ["cannot run", ""]
            continue
        cells += (
            sum(in_heavy_region(each, modes).mean() > 1 / 3 for each, _ in runs),
            min(t for _, t in runs),
        )
    return cells


def masses(options):
    """Random mixtures of skewed and correlated wells, whose weights are the truth."""
    errors, covered, missed = [], [], 0
    for seed in range(options.data * 4):
        rng = np.random.default_rng(seed)
        count, size = rng.integers(2, 5), int(rng.choice([1, 3, 10]))
        weights, centres = rng.dirichlet(np.full(count, 2)), 40.0 * rng.permutation(count)
        with pm.Model() as model:
            x = pm.Flat("x", shape=size, initval=np.full(size, centres[0]))
            wells = [
                np.log(weight)
                + pm.logp(
                    pm.SkewNormal.dist(
                        alpha=rng.normal(0, 2), sigma=np.exp(rng.normal(-1, 0.7, size))
                    ),
                    (x - centre) @ np.linalg.qr(rng.normal(size=(size, size)))[0],
                ).sum()
                for weight, centre in zip(weights, centres, strict=True)
            ]
            pm.Potential("wells", pm.math.logsumexp(pt.stack(wells)))
        idata = sample(model, init="adapt_diag")
        for check_seed in range(options.seeds):
            regions = gd.regions(check(model, None, idata, random_seed=check_seed))
            for weight, centre in zip(
                weights[weights > 0.01], centres[weights > 0.01], strict=True
            ):
                near = regions[np.abs(regions["x[0]"] - centre) < 15][
                    ["mass", "mass_lower", "mass_upper"]
                ]
                if len(near):
                    mass, lower, upper = near.sum()
                    errors.append(abs(mass - weight))
                    covered.append(lower <= weight <= upper)
                else:
                    missed += 1
    yield (
        len(errors) + missed,
        missed,
        float(np.mean(np.less(errors, 0.03))),
        float(max(errors)),
        float(np.mean(covered)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*")
    for name, default in [("data", 5), ("seeds", 3), ("cores", 1)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_intermixed_args()
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    tables = {"found", "peers", "masses"} & set(options.words) or {"found", "peers", "masses"}
    models = [each for each in MODELS if each.__name__ in options.words] or MODELS

    def rows(measure):
        for define in models:
            held_back = " (held back)" * (define in multimodal.HELD_BACK)
            yield define.__name__.replace("_", " ") + held_back, *measure(define, options)

    if "found" in tables:
        header = ["Checks", "`torpid`, and named", "Passed", "Right runs", "Failed"]
        table("Missed regions", ["Model", *header, "Time over `pm.sample`", "Worst"], rows(found))
    if "peers" in tables:
        header = [cell for name in ("Ours", "SMC", "dynesty, of 1") for cell in (name, "Seconds")]
        table(f"Found, of {options.seeds}", ["Model", *header], rows(peers))
    if "masses" in tables:
        header = ["Regions", "Not found", "Within 0.03", "Worst error", "Inside their range"]
        table("Masses", header, masses(options))


if __name__ == "__main__":
    main()
