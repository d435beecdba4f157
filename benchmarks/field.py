"""The default check on thirty published models, fitted by PyMC's steps and by nutpie.

    python -m benchmarks.field [--cores N] [MODEL ...]

Each model is sampled and checked once, so both times include its compilation. The reason of each
run that does not pass goes to standard error.
"""

import argparse
import logging
import sys

import numpy as np
import pymc as pm

import pymc_gapdiag as gd
from benchmarks.common import QUIET, table, timed
from benchmarks.field_models import FIELD


def outcome(define, sampler, cores):
    with pm.Model() as model:
        define(np.random.default_rng(0))
        if sampler == "nutpie" and model.discrete_value_vars:
            return None
        idata, sampling = timed(
            lambda: pm.sample(chains=4, nuts_sampler=sampler, cores=cores, **QUIET)
        )
        result, checking = timed(lambda: gd.check_mixing(idata, cores=cores, **QUIET))
    if causes := result.causes.item():
        print(define.__name__, sampler, result.reason.item(), file=sys.stderr, flush=True)
    words = f"`{result.verdict.item()}`" + (f" ({causes})" if causes else "")
    return words, checking / sampling, float(result.get("t_rel_bulk_upper", np.nan))


def rows(names, cores):
    ratios = {"pymc": [], "nutpie": []}
    for define in (each for each in FIELD if not names or each.__name__ in names):
        cells = [define.__name__.replace("_", " ")]
        for sampler, own in ratios.items():
            found = outcome(define, sampler, cores)
            own += found[1:2] if found else []
            cells += found or ["", "", ""]
        yield cells
    yield ["median", *(cell for own in ratios.values() for cell in ("", float(np.median(own)), ""))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*")
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    figures = ["Time over `pm.sample`", "Bulk bound"]
    header = ["Model", "PyMC", *figures, "nutpie", *figures]
    table("Published models", header, rows(options.models, options.cores))
