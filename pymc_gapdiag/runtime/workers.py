"""The places where jobs can run. Each takes a job and gives back a future."""

import contextvars
import multiprocessing
import os
import signal
import sys
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from pymc_gapdiag.oracles import clock
from pymc_gapdiag.oracles.base import Oracle, Stream

#: ``task(oracle, argument, stream)`` simulates and returns a summary.
Task = Callable[[Oracle, Any, Stream], Any]

_resident = threading.local()


def quiet_overflow() -> np.errstate:
    """A check visits states that are far out or impossible, where inf and NaN are expected."""
    return np.errstate(over="ignore", invalid="ignore")


class Job(NamedTuple):
    task: Task
    argument: Any
    seed: np.random.SeedSequence
    deadline: clock.Deadline

    def run(self, oracle: Oracle) -> tuple[Any, int]:
        """The task's result, and the transitions that it took."""
        stream = Stream(np.random.default_rng(self.seed))
        with clock.until(self.deadline), quiet_overflow():
            return self.task(oracle, self.argument, stream), stream.spent


class Pending(Protocol):
    def result(self) -> Any: ...

    def cancel(self) -> Any: ...


class Workers(Protocol):
    oracle: Oracle
    #: How many jobs to keep under way.
    window: int

    def submit(self, job: Job) -> Pending: ...

    def close(self) -> None: ...


class Threads:
    """For kernels that release the GIL."""

    def __init__(self, oracle: Oracle, cores: int) -> None:
        self.oracle, self.window = oracle, 3 * cores
        self._pool = ThreadPoolExecutor(cores)

    def submit(self, job: Job) -> Pending:
        return self._pool.submit(job.run, self.oracle)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class Processes:
    """For Python steps. The oracle is inherited by forking, or else shipped once to each."""

    def __init__(self, oracle: Oracle, cores: int) -> None:
        self.oracle, self.window = oracle, 16 * cores
        context = multiprocessing.get_context(_start_method())
        self._pool = ProcessPoolExecutor(cores, context, _move_in, (_Parcel(oracle),))

    @staticmethod
    def startup_seconds() -> float:
        """Roughly what it costs to start workers: a spawned one imports and compiles again."""
        return 0.1 if _start_method() == "fork" else 10.0

    def submit(self, job: Job) -> Pending:
        return self._pool.submit(_run_on_resident, job)

    def close(self) -> None:
        # A plain shutdown would wait for a user's slow step to finish.
        for process in list((self._pool._processes or {}).values()):
            process.kill()
        self._pool.shutdown(cancel_futures=True)


class DaskWorkers:
    """The oracle is a task of its own, which Dask moves to each worker once and can recompute."""

    def __init__(self, oracle: Oracle, client: Any) -> None:
        self.oracle, self._client = oracle, client
        self.window = 3 * max(sum(client.nthreads().values()), 1)
        self._token = uuid.uuid4().hex
        self._payload = client.submit(bytes, cloudpickle.dumps(oracle), key=f"oracle-{self._token}")

    def submit(self, job: Job) -> Pending:
        packed = cloudpickle.dumps(job)
        return self._client.submit(_run_remotely, packed, self._token, self._payload, pure=False)

    def close(self) -> None:
        self._payload.release()


class ExecutorWorkers:
    """Any executor. A job goes without the oracle, and again with it if its worker has none."""

    window = 64

    def __init__(self, oracle: Oracle, executor: Executor) -> None:
        self.oracle, self._executor = oracle, executor
        self._token, self._payload = uuid.uuid4().hex, cloudpickle.dumps(oracle)

    def submit(self, job: Job) -> Pending:
        packed = cloudpickle.dumps(job)

        def send(with_oracle: bool) -> Pending:
            payload = self._payload if with_oracle else None
            return self._executor.submit(_run_remotely, packed, self._token, payload)

        return _Resent(send)

    def close(self) -> None:
        """The executor is the user's, and stays open."""


class _Resent:
    def __init__(self, send: Callable[[bool], Pending]) -> None:
        self._send, self._future = send, send(False)

    def result(self) -> Any:
        # The worker may have got the oracle from another job since it turned this one down.
        return self._future.result() or self._send(False).result() or self._send(True).result()

    def cancel(self) -> Any:
        return self._future.cancel()


def remote_workers(oracle: Oracle, executor: Any) -> Workers:
    return (ExecutorWorkers if isinstance(executor, Executor) else DaskWorkers)(oracle, executor)


def _start_method() -> str:
    """Linux's default, a fork server, would run an unguarded script again in every worker."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    # pm.sample fixes that default as if it were chosen, so only "spawn" is known to be a choice.
    if sys.platform == "linux" and chosen != "spawn":
        return "fork"
    return chosen or multiprocessing.get_all_start_methods()[0]


class _Parcel:
    """Carries an oracle by cloudpickle, which steps and closures need."""

    def __init__(self, oracle: Oracle) -> None:
        self.oracle = oracle

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self.oracle)

    def __setstate__(self, payload: bytes) -> None:
        self.oracle = cloudpickle.loads(payload)


def _move_in(parcel: _Parcel) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threadpool_limits(1)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    _resident.oracle = parcel.oracle


def _die_with_parent() -> None:
    """A parent that is killed has no chance to stop its workers."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run_on_resident(job: Job) -> tuple[Any, int]:
    # A forked worker has inherited the deadlines of the moment when it was started.
    return contextvars.Context().run(job.run, _resident.oracle)


def _run_remotely(packed: bytes, token: str, payload: bytes | None) -> tuple[Any, int] | None:
    """Each worker thread keeps its own copy of the latest oracle, since steps hold state."""
    if getattr(_resident, "token", None) != token:
        if payload is None:
            return None
        _resident.oracle, _resident.token = cloudpickle.loads(payload), token
    return _run_on_resident(cloudpickle.loads(packed))
