"""Whichever stage a time limit or Ctrl-C falls in, there is a result, and it claims no more."""

import pytest

from pymc_gapdiag.oracles import clock
from pymc_gapdiag.runtime.simulator import Simulator
from tests import planted
from tests.running import check, run_of

COUPLING = {"Coupled pairs", "Fresh chains", "Slow event"}


@pytest.mark.parametrize(
    ("stop", "cause"), [(clock.OutOfTime, "time_limit"), (KeyboardInterrupt, "interrupted")]
)
@pytest.mark.parametrize("build", [planted.normal_mean, planted.wall])
@pytest.mark.slow
def test_a_stop_in_any_stage(build, stop, cause, monkeypatch):
    model, step, idata = run_of(build, draws=500)
    stages, stopped, run = {}, None, Simulator.map

    def stopping(self, stage, *arguments):
        stages[stage] = True
        if stage == stopped:
            raise stop
        return run(self, stage, *arguments)

    monkeypatch.setattr(Simulator, "map", stopping)
    assert check(model, step, idata, min_ess=100).verdict == "no_trap_found"
    assert {"Climbs", "Coupled pairs"} < set(stages)
    # The replay of recorded transitions belongs to the preparation, which keeps no result.
    for stopped in [each for each in stages if each != "Replay"]:
        result = check(model, step, idata, min_ess=100)
        if stopped in COUPLING:
            assert result.verdict == "no_trap_found"
            assert result.t_rel_bulk_upper == float("inf") or stopped == "Slow event"
        else:
            assert result.verdict not in ("no_trap_found", "rapid")
            assert cause in result.causes.item()
