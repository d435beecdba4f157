"""A subclass of ``Oracle`` needs only what the manual says, and is told what it lacks."""

import numpy as np
import pytest

import pymc_gapdiag as gd
from tests.chains import bounds


class Resampled(gd.Oracle):
    """Half the time it draws its state afresh, so its relaxation time is 2."""

    n_states, log_pi, reversible = 4, np.log(np.full(4, 0.25)), True

    def walk(self, starts, lengths, stream):
        stream.spend(len(starts) * lengths[-1])
        path = [starts]
        for _ in range(lengths[-1]):
            fresh = stream.rng.integers(4, size=starts.shape)
            path.append(np.where(stream.rng.random(starts.shape) < 0.5, fresh, path[-1]))
        return np.array(path)[lengths]


class OnRows(Resampled):
    n_states = log_pi = None


class Unnamed(OnRows):
    def dispersed_starts(self, count, rng):
        return rng.integers(4, size=(count, 3))


def test_a_walk_and_some_attributes_are_enough():
    result = bounds(Resampled())
    assert result.verdict == "rapid"
    assert result.t_rel_lower < 2 < result.t_rel_upper


@pytest.mark.parametrize(
    ("kind", "lacks"), [(OnRows, "dispersed_starts"), (Unnamed, "feature_names")]
)
def test_an_oracle_on_rows_is_told_what_it_lacks(kind, lacks):
    with pytest.raises((TypeError, ValueError), match=lacks):
        bounds(kind(), draws=20)
