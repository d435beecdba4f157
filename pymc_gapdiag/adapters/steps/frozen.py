"""A private copy of a step that can be put back as it was, so that walks are reproducible."""

import contextlib
import copy
import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from pymc.step_methods.compound import flatten_steps

from pymc_gapdiag.adapters.compat import class_of

_MAX_COPIED_VALUES = 10_000


def has_tuning_off(step: Any) -> bool:
    flags = [part.tune for part in flatten_steps(step) if hasattr(part, "tune")]
    return bool(flags) and not any(flags)


class Frozen:
    """A step with its tuning stopped, and a snapshot of its attributes."""

    def __init__(self, step: Any) -> None:
        self.step = step
        self.name = type(step).__name__
        self.came_tuned = has_tuning_off(step)
        self.tunable = any(
            hasattr(part, "tune") or "stop_tuning" in vars(type(part)) for part in self.parts
        )
        self.freeze()

    @property
    def parts(self) -> list[Any]:
        return flatten_steps(self.step)

    @property
    def built_in(self) -> bool:
        return class_of(self.step).__module__.startswith("pymc.step_methods.")

    def freeze(self) -> None:
        """Take the present tuning as the one to measure."""
        self.step.stop_tuning()
        self._snapshots = [
            (part, _copied(vars(part))) for part in dict.fromkeys([self.step, *self.parts])
        ]
        self._unseeded: list[tuple[Any, str]] = []
        if self.tunable and not self.built_in:
            self._unseeded = self._unseeded_numbers()

    def _unseeded_numbers(self) -> list[tuple[Any, str]]:
        """A user's hook for seeding may also wipe the tuning, so these are put back after it."""
        outcomes = []
        for seed in (0, 1):
            self.reset(np.random.default_rng(seed))
            outcomes.append(
                {
                    (part, name): np.copy(value)
                    for part, saved in self._snapshots
                    for name, value in vars(part).items()
                    if _is_number(value) and _is_set(saved.get(name))
                }
            )
        first, second = outcomes
        for part, saved in self._snapshots:
            vars(part).update(_copied(saved))
        return [key for key, value in first.items() if np.array_equal(value, second.get(key, ()))]

    def start_tuning(self, rng: np.random.Generator, steps: int) -> None:
        """From scratch, as ``pm.sample`` does for each chain."""
        self.step.setup_chain(rng, steps, 1)
        for part in dict.fromkeys([self.step, *self.parts]):
            part.tune = True
        if hasattr(self.step, "reset_tuning"):
            self.step.reset_tuning()

    def setting(self, name: str) -> Any:
        return self._snapshots[0][1][name]

    def with_settings(self, **settings: Any) -> Frozen:
        """The same step at another tuning. The two share it, and each resets it before use."""
        other = copy.copy(self)
        other._snapshots = [
            (part, saved | settings if part is self.step else saved)
            for part, saved in self._snapshots
        ]
        return other

    def reset(self, rng: np.random.Generator, *, keep_memory: bool = False) -> None:
        """Restore and reseed. With ``keep_memory``, only shuffled orders are put back."""
        for part, saved in self._snapshots:
            state = vars(part)
            if keep_memory:
                saved = {
                    name: value
                    for name, value in saved.items()
                    if _is_reordering(value, state.get(name))
                }
            state.update(_copied(saved))
        tuning = [(part, name, copy.copy(getattr(part, name))) for part, name in self._unseeded]
        self.step.setup_chain(rng, 0, 1)
        for part, name, value in tuning:
            setattr(part, name, value)
        for part, _ in self._snapshots:
            for name, value in vars(part).items():
                if isinstance(value, np.random.Generator) and name != "rng":
                    setattr(part, name, rng)
                elif isinstance(value, np.random.RandomState):
                    setattr(part, name, np.random.RandomState(rng.integers(2**32)))

    @contextlib.contextmanager
    def adapting(self) -> Iterator[None]:
        """Switch tuning on for a while, starting from the frozen values."""
        nested = self.step.sampling_state if hasattr(self.step, "step_adapt") else None
        for part in self.parts:
            part.tune = True
            if hasattr(part, "steps_until_tune"):
                part.steps_until_tune = part.tune_interval
        if nested is not None:
            self.step.step_adapt.reset()
        try:
            yield
        finally:
            if nested is not None:
                self.step.sampling_state = nested


def _copied(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Small containers are copied, since steps change them in place. Large ones are data."""
    return {name: value.copy() if _is_small(value) else value for name, value in attributes.items()}


def _is_small(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.size <= _MAX_COPIED_VALUES
    return type(value) in (list, dict, set) and len(value) <= _MAX_COPIED_VALUES


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) or (
        type(value) is np.ndarray and _is_small(value)
    )


def _is_set(value: Any) -> bool:
    """None, zero and NaN hold a place for what the hook will fill in."""
    return _is_number(value) and bool(np.any(np.nan_to_num(value)))


def _is_reordering(before: Any, after: Any) -> bool:
    if isinstance(before, np.ndarray):
        return (
            before.ndim == 1
            and before.dtype.kind in "iu"
            and np.array_equal(np.sort(before), np.sort(np.ravel(after)))
        )
    return (
        isinstance(before, list)
        and isinstance(after, list)
        and sorted(map(id, before)) == sorted(map(id, after))
    )


@contextlib.contextmanager
def global_generators(rng: np.random.Generator) -> Iterator[None]:
    """Seed and then restore the global generators, which users' steps may draw on."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    np.random.seed(rng.integers(2**32, size=2))  # noqa: NPY002
    random.seed(int(rng.integers(2**63)))
    try:
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
