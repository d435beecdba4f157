"""What a run of ``sample_mixture`` records, and the way back from there to its oracle."""

import numpy as np

from pymc_gapdiag.oracles.base import Array
from pymc_gapdiag.oracles.record import Record
from pymc_gapdiag.oracles.subject import Subject

from .build import mixture_gibbs
from .features import sorted_sizes
from .model import Settings
from .rows import RowSampler

#: The attribute of the posterior that marks such a run.
MARK = {"sampler": "mixture_gibbs"}
LABELS = "labels"


def summaries(oracle: RowSampler, run: Array) -> dict[str, Array]:
    """The label-free figures of each draw. ``run`` holds labels by chain, draw and point."""
    rows = oracle.states_of(run.reshape(-1, run.shape[-1]))
    sizes = sorted_sizes(oracle.mixture, rows).reshape(*run.shape[:2], -1)
    return {
        "log_density": oracle.log_joint(rows).reshape(run.shape[:2]),
        "n_clusters": np.count_nonzero(sizes, axis=-1),
        "cluster_size": sizes,
    }


def rebuilt(record: Record) -> Subject | None:
    """The oracle with its run, or None if ``sample_mixture`` did not make this record."""
    if any(record.attributes.get(name) != value for name, value in MARK.items()):
        return None
    missing = [name for name in Settings._fields if name not in record.data]
    missing += [] if LABELS in record.statistics else [LABELS]
    if missing:
        raise ValueError(
            f"idata is from sample_mixture, but has lost its {', '.join(missing)}. Keep the "
            "sample_stats, observed_data and constant_data groups."
        )
    scalars = {name: record.data[name].item() for name in Settings._fields[1:]}
    scalars["projected"] = bool(scalars["projected"])
    oracle, run = mixture_gibbs(record.data["data"], **scalars), record.statistics[LABELS]
    for name, values in summaries(oracle.on_rows, run).items():
        stored = record.draws.get(name, values)
        if stored.shape != values.shape or not np.allclose(stored, values, rtol=1e-9, atol=1e-6):
            raise ValueError(
                f"idata does not fit itself: its {name} is not that of its labels, data and "
                "settings. Was one of them changed after sample_mixture?"
            )
    return oracle.following(run, record.thinning)
