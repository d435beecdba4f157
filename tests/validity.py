"""The tests of the steps and of the divergences alone, without the rest of a check."""

import time

from pymc_gapdiag.adapters.build import build
from pymc_gapdiag.adapters.options import Options
from pymc_gapdiag.api.reading import read
from pymc_gapdiag.planning.request import Request
from pymc_gapdiag.planning.tunings import blank
from pymc_gapdiag.planning.validity import Validity
from pymc_gapdiag.results.goal import Goal
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator


def subject_of(model, step, idata):
    with Simulator(0, cores=1) as simulator:
        options = Options(None, None, None)
        return build(model, step, read(idata), options, simulator, Allowance(simulator, 0))[0]


def examined(subject, seed, cores=1):
    """The findings of the two tests, and the CPU seconds that they took."""
    validity = Validity(subject, Request(Goal(1000, 4, 400), judge_run=True))
    began = time.process_time()
    with Simulator(seed, cores) as simulator:
        validity.carry_out(simulator, Allowance(simulator, 0))
    return validity.added_to(blank(subject)), time.process_time() - began
