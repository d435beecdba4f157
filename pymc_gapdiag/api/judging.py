"""From findings to a result: the checks of the run, the decision, and the Dataset."""

from dataclasses import replace

import xarray as xr

from pymc_gapdiag.checks.convergence import diagnosed
from pymc_gapdiag.checks.draws import described
from pymc_gapdiag.oracles.subject import Subject
from pymc_gapdiag.planning import planner
from pymc_gapdiag.planning.request import Request
from pymc_gapdiag.report.dataset import to_dataset
from pymc_gapdiag.results.decision import decide
from pymc_gapdiag.results.findings import Findings
from pymc_gapdiag.runtime.allowance import Allowance
from pymc_gapdiag.runtime.simulator import Simulator


def investigated(
    subject: Subject, request: Request, simulator: Simulator, allowance: Allowance
) -> Findings:
    """The planner's findings. It knows nothing of ArviZ, and so is handed the checks of the run."""

    def with_run_checks(findings: Findings) -> Findings:
        run = subject.run if request.judge_run else findings.searched_run
        if run is None or findings.biased:
            return findings
        draws = described(subject, run, burn_in=request.judge_run)
        findings = replace(findings, draws=draws, of_users_run=request.judge_run)
        return diagnosed(findings, request.goal)

    return planner.investigate(subject, request, simulator, allowance, with_run_checks)


def judged(findings: Findings, request: Request, seed: int) -> xr.Dataset:
    # The seed is text because netCDF holds no integer over 64 bits.
    asked = {"method": str(request.method or "auto"), "delta": request.delta}
    asked["random_seed"] = str(seed)
    return to_dataset(findings, decide(findings, request.goal), request.goal, asked)
