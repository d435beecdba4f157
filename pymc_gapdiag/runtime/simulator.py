"""Runs jobs on an oracle and counts their transitions.

A job's random numbers depend on the seed and on the job's place in the sequence alone, and results
come back in order. So nothing depends on the number of cores or on where a job ran.
"""

import contextlib
import itertools
import math
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Self

import numpy as np

from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import Oracle
from pymc_gapdiag.oracles.inputs.validation import whole_number

from .blas import single_threaded_blas
from .progress import ProgressBar
from .workers import Job, Pending, Processes, Task, Threads, Workers, quiet_overflow, remote_workers

RandomSeed = int | Sequence[int] | np.random.Generator | None

_DEFAULT_MAX_CORES = 4


def resolve_seed(random_seed: RandomSeed) -> int:
    """One integer that reproduces the run."""
    if random_seed is None or isinstance(
        random_seed, np.random.Generator | np.random.RandomState | list | tuple
    ):
        return int(np.random.default_rng(random_seed).integers(2**63))
    return whole_number(random_seed, "random_seed", least=0)


class Simulator:
    """A context that holds the workers and the progress bar of one call."""

    def __init__(
        self,
        random_seed: RandomSeed = None,
        cores: int | None = None,
        executor: Any = None,
        progressbar: bool = False,
    ) -> None:
        if not (
            executor is None or isinstance(executor, Executor) or hasattr(executor, "nthreads")
        ):
            raise TypeError(
                "executor must be a concurrent.futures.Executor or a Dask client, got"
                f" {executor!r}."
            )
        default_cores = min(os.cpu_count() or 1, _DEFAULT_MAX_CORES)
        self.cores = default_cores if cores is None else whole_number(cores, "cores")
        self.seed = resolve_seed(random_seed)
        self.spent = 0
        self._executor = executor
        self._bar = ProgressBar(bool(progressbar))
        self._workers: Workers | None = None
        self._calls = 0

    def __enter__(self) -> Self:
        self._exits = contextlib.ExitStack()
        self._exits.enter_context(single_threaded_blas())
        self._exits.enter_context(quiet_overflow())
        self._exits.callback(lambda: self._bar.close(self.spent))
        self._exits.callback(self._employ, None)
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def rng(self) -> np.random.Generator:
        """A fresh generator, for choices that are made between simulations."""
        self._calls += 1
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(self._calls,)))

    def map(
        self, stage: str, task: Task, oracle: Oracle, arguments: Iterable[Any], count: int
    ) -> Iterator[Any]:
        """The task's result for each of ``count`` arguments, in order, a few at a time."""
        self._calls += 1
        call, deadline = self._calls, clock.current()
        seeds = (
            np.random.SeedSequence(self.seed, spawn_key=(call, job)) for job in itertools.count()
        )
        jobs = (Job(task, *pair, deadline) for pair in zip(arguments, seeds, strict=False))
        try:
            for done, (result, spent) in enumerate(self._run(jobs, count, oracle), 1):
                self.spent += spent
                self._bar.show(stage, done / count, self.spent)
                yield result
        except BrokenProcessPool as error:
            raise RuntimeError(
                "A worker process died. The step may have crashed it or run out of memory, or a "
                "script lacks its `if __name__ == '__main__':` guard. cores=1 needs no workers."
            ) from error
        finally:
            # After an error or an interrupt, this stops the jobs that threads are still running.
            deadline.moment = -math.inf

    def _run(self, jobs: Iterator[Job], count: int, oracle: Oracle) -> Iterator[tuple[Any, int]]:
        pending: deque[Pending] = deque()
        seconds_per_job = 0.0
        try:
            for number, job in enumerate(jobs):
                workers = self._workers_for(oracle, count - number, seconds_per_job)
                if workers is None:
                    began = clock.now()
                    outcome = job.run(oracle)
                    seconds_per_job = clock.now() - began
                    yield outcome
                    continue
                pending.append(workers.submit(job))
                if len(pending) >= workers.window:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

    def _workers_for(
        self, oracle: Oracle, jobs_left: int, seconds_per_job: float
    ) -> Workers | None:
        """The workers that hold this oracle, started now if that pays."""
        if self._workers is not None and self._workers.oracle is oracle:
            return self._workers
        if self._executor is not None:
            return self._employ(remote_workers(oracle, self._executor))
        if self.cores == 1 or jobs_left == 1:
            return None
        if oracle.compiled:
            return self._employ(Threads(oracle, self.cores))
        if seconds_per_job * jobs_left > 2 * Processes.startup_seconds():
            return self._employ(Processes(oracle, self.cores))
        return None

    def _employ(self, workers: Workers | None) -> Workers | None:
        if self._workers is not None:
            self._workers.close()
        self._workers = workers
        return workers


def batches(total: int, size: int) -> tuple[Iterator[range], int]:
    """``range(total)`` in consecutive pieces, made on demand, and their number."""
    firsts = range(0, total, max(size, 1))
    return (range(first, min(first + firsts.step, total)) for first in firsts), len(firsts)
