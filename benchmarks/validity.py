"""Wrong steps, right steps, and divergences that do and do not matter.

    python -m benchmarks.validity [wrong] [power] [right] [divergences] [idle]

The seeds of a case are dealt out to five runs. Times are CPU seconds on one core, warm.
"""

import contextlib
import functools
import logging
import sys
import time
from collections import Counter
from unittest import mock

import numpy as np

from benchmarks.common import table
from pymc_gapdiag.planning.validity import Validity
from tests import planted
from tests.running import check, sample
from tests.validity import examined, subject_of

_RUNS = 5


def warm(build, seeds, **options):
    """The runs, what the two tests alone found on each seed, and their time over the run's."""
    (model, step), runs, found, ratios = build(), [], [], []
    examined(subject_of(model, step, sample(model, step, draws=50, tune=50)), 0)
    for number in range(_RUNS):
        began = time.process_time()
        runs.append((model, step, sample(model, step, random_seed=number, tune=1000, **options)))
        sampling, subject = time.process_time() - began, subject_of(*runs[-1])
        for seed in range(number, seeds, _RUNS):
            findings, seconds = examined(subject, seed)
            found.append(findings)
            ratios.append(seconds / sampling)
    return runs, found, *spread(ratios)


def spread(ratios):
    return f"{np.median(ratios):.2f}", f"{max(ratios):.2f}"


@contextlib.contextmanager
def timing_validity():
    """Collects the CPU seconds of that stage within a whole check."""
    seconds, carry_out = [], Validity.carry_out

    def timed(*arguments):
        began = time.process_time()
        carry_out(*arguments)
        seconds.append(time.process_time() - began)

    with mock.patch.object(Validity, "carry_out", timed):
        yield seconds


def tally(words):
    return "; ".join(f"{word} ({count})" for word, count in Counter(words).most_common())


def wrong(seeds=10):
    def row(name, build):
        runs, found, *ratios = warm(build, seeds)
        blamed = [each.step_test.wrong for each in found]
        named = sum(len(each) == 1 and each[0].step.startswith("Faulty") for each in blamed)
        said = Counter(
            f"{each.statistic.moment} of {each.statistic.of} {'up' if each.too_high else 'down'}"
            for faults in blamed
            for each in faults
        )
        usual = max(said, key=said.get, default="")
        return name, sum(map(bool, blamed)), named, usual, check(*runs[0]).verdict.item(), ratios[0]

    header = ["Fault", "Found", "That step alone", "Most often", "Whole check, first seed", "Time"]
    cases = planted.WRONG | planted.SLIGHT
    table(f"Wrong steps, {seeds} seeds", header, (row(*each) for each in cases.items()))


def power(seeds=40):
    faults = {
        "Mean, 0.25 sd": {"shift": 0.25},
        "sd, 0.8": {"scale": 0.8},
        "sd, 1.2": {"scale": 1.2},
    }

    def found(size, fault):
        """The step is an autoregression, whose ESS is a quarter of its 4,000 draws."""
        build = functools.partial(planted.autoregression, size, **fault)
        return sum(each.biased for each in warm(build, seeds)[1])

    rows = ([size, *(found(size, fault) for fault in faults.values())] for size in (1, 100))
    table(f"Small faults at an ESS of 1,000, of {seeds}", ["Variables", *faults], rows)


def right(seeds=20):
    def row(name, build):
        runs, found, *ratios = warm(build, seeds)
        shift = np.median(
            [max(each.step_test.resolution.values(), default=np.inf) for each in found]
        )
        verdict = check(*runs[0]).verdict.item()
        return name, sum(each.biased for each in found), f"{shift:.2g}", verdict, *ratios

    header = ["Step", "`biased`", "Resolution, sd", "Whole check, first seed", "Time", "Worst"]
    table(f"Right steps, {seeds} seeds", header, (row(*each) for each in planted.RIGHT.items()))


def divergences(seeds=5):
    def row(name, build, target_accept):
        (model, step), results, ratios = build(), [], []
        check(model, step, sample(model, step, draws=50, tune=50), max_time=0.5)
        for seed in range(seeds):
            began = time.process_time()
            idata = sample(model, step, random_seed=seed, tune=1000, target_accept=target_accept)
            sampling = time.process_time() - began
            with timing_validity() as seconds:
                results.append(check(model, step, idata, random_seed=seed))
            ratios.append(sum(seconds) / sampling)
        counts = [int(each.get("n_divergences", 0)) for each in results]
        convicted = sum("missed_tail" in each for each in results)
        verdicts = tally(each.verdict.item() for each in results)
        return name, f"{min(counts)} to {max(counts)}", verdicts, convicted, *spread(ratios)

    header = ["Model", "Divergences", "Verdicts", "Convicted", "Time", "Worst"]
    rows = (row(name, *case) for name, case in (planted.HARMLESS | planted.HARMFUL).items())
    table(f"Divergences, {seeds} seeds", header, rows)


def idle():
    model, step = planted.eight_schools()
    idata = sample(model, step, tune=1000, target_accept=0.99)
    found, seconds = examined(subject_of(model, step, idata), 0)
    tests = sum(each is not None for each in (found.step_test, found.divergences))
    table("NUTS without a divergence", ["Tests run", "Seconds"], [[tests, seconds]])


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    for section in (wrong, power, right, divergences, idle):
        if section.__name__ in (sys.argv[1:] or section.__name__):
            section()
