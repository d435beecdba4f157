"""Every public call on every kind of oracle: the first in a fresh process, and a second one."""

import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pymc_gapdiag as gd
from benchmarks.common import QUIET, in_fresh_process, table, timed

REFUSED = "–"


class Stopwatch:
    """Keeps the seconds of each named call, and counts the kernels of ours that are compiled."""

    def __init__(self):
        from numba.core import event

        self.seconds, self._compiling = {}, event.RecordingListener()
        event.register("numba:compile", self._compiling)

    def __call__(self, name, call, *arguments, **options):
        """A call that does not apply to its input gives None."""
        try:
            value, seconds = timed(lambda: call(*arguments, **options))
        except ValueError:
            value, seconds = None, None
        self.seconds.setdefault(name, []).append(seconds)
        return value

    def cells(self):
        functions = {each.data["dispatcher"].py_func for _, each in self._compiling.buffer}
        # The entry point of a model's density is that model's own code.
        ours = [
            each
            for each in functions
            if str(each.__module__).startswith("pymc_gapdiag")
            and "<locals>" not in each.__qualname__
        ]
        timings = [
            REFUSED if None in times else " / ".join(f"{seconds:.2f}" for seconds in times)
            for times in self.seconds.values()
        ]
        return *timings, len(ours)


def without_pymc(name):
    from benchmarks.interface_inputs import ORACLES

    build, watch = ORACLES[name](), Stopwatch()
    for _ in range(2):
        oracle = watch("build", build)
        result = watch("bounds", lambda oracle=oracle: gd.mixing_bounds(oracle, **QUIET))
        watch("ucpi", gd.ucpi, oracle, budget=1e5, **QUIET)
    watch("compare", lambda: gd.compare({name: oracle}, **QUIET))
    assert "pymc" not in sys.modules
    return result.verdict.item(), *watch.cells()


def mixture_run(name):
    from benchmarks.interface_inputs import ORACLES

    oracle, watch = ORACLES[name]()(), Stopwatch()
    for _ in range(2):
        idata = watch("sample", lambda: gd.sample_mixture(oracle, **QUIET))
        result = watch("check", lambda idata=idata: gd.check_mixing(idata, **QUIET))
        watch("summary", lambda idata=idata: gd.summary(idata))
    assert "pymc" not in sys.modules
    return result.verdict.item(), *watch.cells()


def with_pymc(name):
    import pymc as pm

    from benchmarks.interface_models import MODELS

    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    given, watch = MODELS[name](), Stopwatch()
    model, step, grid = (given.get(key) for key in ("model", "step", "grid"))
    for _ in range(2):
        idata = watch("sample", pm.sample, chains=4, cores=2, model=model, step=step, **QUIET)
        result = watch("check", lambda idata=idata: gd.check_mixing(idata, **given, **QUIET))
    oracle = watch("from_pymc", gd.from_pymc, **given, idata=idata)
    watch("ucpi", gd.ucpi, oracle, budget=1e4, **QUIET)
    watch("bounds", gd.mixing_bounds, oracle, **QUIET)
    watch("compare", gd.compare, {name: step}, model=model, grid=grid, **QUIET)
    return result.verdict.item(), *watch.cells()


def missed_mode(size):
    import pymc as pm

    from benchmarks.interface_models import hidden_mode

    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    model, watch = hidden_mode(size), Stopwatch()
    for _ in range(2):
        idata = watch("sample", pm.sample, chains=4, cores=2, model=model, **QUIET)
        watch("coupling", gd.check_mixing, idata, model=model, method="coupling", **QUIET)
        watch("selected", gd.check_mixing, idata, model=model, var_names=["level"], **QUIET)
        result = watch("check", gd.check_mixing, idata, model=model, **QUIET)
        watch("regions", gd.regions, idata)
        watch("initvals", gd.initvals, idata)
        watch("repair", gd.repair, idata, model=model, **QUIET)
    return result.verdict.item(), *watch.cells()


def reports(sites):
    import matplotlib.pyplot as plt
    import pymc as pm

    from tests import models

    model = models.ising(sites)[0]
    idata = pm.sample(chains=4, cores=2, model=model, compute_convergence_checks=False, **QUIET)
    result = gd.check_mixing(idata, model=model, **QUIET)
    curve = gd.ucpi(
        gd.from_matrix([[0.9, 0.1], [0.1, 0.9]]), budget=10 ** min(sites + 2, 8), **QUIET
    )
    compared, watch = gd.compare({f"run {each}": result for each in range(sites)}), Stopwatch()

    def drawn(plot, source):
        plot(source)
        plt.gcf().canvas.draw()
        plt.close()

    for _ in range(2):
        watch("print", repr, result)
        watch("gate", lambda: gd.assert_mixing(idata, allow=result.verdict.item()))
        watch("summary", lambda: gd.summary(idata))
        for plot, source in [
            ("plot_witness", idata),
            ("plot_budget", result),
            ("plot_ucpi", curve),
            ("plot_compare", compared),
        ]:
            watch(plot, drawn, getattr(gd, plot), source)
    return watch.cells()[:-1]


def commands():
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "model.py")
        script.write_text(
            "from benchmarks.interface_models import hidden_states\n"
            "model = hidden_states(6)['model']\n"
        )
        for words in (["--help"], ["demo"], ["check", str(script), "--json", "--seed", "1"]):
            command = [sys.executable, "-m", "pymc_gapdiag", *words]
            empty = os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}

            def run(variables, command=command):
                subprocess.run(command, env=variables, capture_output=True, check=True)

            run(None)
            yield (
                f"`gapdiag {words[0]}`",
                *(timed(lambda each=each: run(each))[1] for each in (empty, None)),
            )


def rows(function, names):
    """A process that had to compile kernels is run again, now that they are cached."""
    for name in names:
        figures = in_fresh_process(function, name)
        yield name, *(in_fresh_process(function, name) if figures[-2] else figures)


def main(sections):
    from benchmarks.interface_inputs import ORACLES
    from benchmarks.interface_models import MODELS

    last = ["Kernels compiled", "Peak MB"]
    if "oracles" in sections:
        header = ["Oracle", "Verdict", "Building", "`mixing_bounds`", "`ucpi`, 1e5", "`compare`"]
        table("Without PyMC", header + last, rows(without_pymc, ORACLES))
        header = ["Oracle", "Verdict", "`sample_mixture`", "`check_mixing`", "`summary`"]
        table("Runs of the mixture", header + last, rows(mixture_run, list(ORACLES)[-2:]))
    if "models" in sections:
        header = ["Sampler", "Verdict", "`pm.sample`", "`check_mixing`", "`from_pymc`"]
        header += ["`ucpi`, 1e4", "`mixing_bounds`", "`compare`"]
        table("PyMC", header + last, rows(with_pymc, MODELS))
    if "modes" in sections:
        header = ["Variables", "Verdict", "`pm.sample`", '`method="coupling"`', "`var_names=`"]
        header += ["`check_mixing`", "`regions`", "`initvals`", "`repair`"]
        table("A missed mode", header + last, rows(missed_mode, (3, 300)))
    if "reports" in sections:
        header = ["Ising", "Printing", "`assert_mixing`", "`summary`", "`plot_witness`"]
        header += ["`plot_budget`", "`plot_ucpi`", "`plot_compare`"]
        sides = ((f"{side} × {side}", *in_fresh_process(reports, side)[:-1]) for side in (3, 16))
        table("Reports", header, sides)
        table("Commands", ["Command", "Kernels not yet cached", "Cached"], commands())


if __name__ == "__main__":
    main(sys.argv[1:] or ["oracles", "models", "modes", "reports"])
