"""What was built and compiled for a model, kept for its next check."""

import hashlib
import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import pymc as pm
import pytensor
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs

#: Each one keeps its model and the model's data alive.
_MOST_MODELS = 4
_memories: OrderedDict[tuple, Memory] = OrderedDict()


class Memory:
    """Of one model, with the variables and the data that it has now. Use it under ``LOCK``."""

    def __init__(self, parts: list) -> None:
        # They are known by their ids, which no other object may get meanwhile.
        self._parts = parts
        self._made: dict[str, Any] = {}

    @classmethod
    def of(cls, model: pm.Model) -> Memory:
        graphs = [*model.basic_RVs, *model.potentials, *model.rvs_to_values.values()]
        parts = [model, *graphs, *model.rvs_to_transforms.values(), *model.coords.values()]
        parts += model.rvs_to_initial_values.values()
        settings = (str(getattr(pytensor.config, name)) for name in ("floatX", "mode", "linker"))
        key = (*map(id, parts), _digest_of_data(graphs), model.check_bounds, *settings)
        _memories[key] = _memories.pop(key) if key in _memories else cls(parts)
        if len(_memories) > _MOST_MODELS:
            _memories.popitem(last=False)
        return _memories[key]

    def recall[Made](self, name: str, make: Callable[[], Made]) -> Made:
        if name not in self._made:
            self._made[name] = make()
        return self._made[name]


def _digest_of_data(graphs: list) -> bytes:
    digest = hashlib.sha256()
    for leaf in graph_inputs(graphs):
        if isinstance(leaf, Constant | SharedVariable) and hasattr(leaf.type, "dtype"):
            data = leaf.data if isinstance(leaf, Constant) else leaf.get_value(borrow=True)
            # Protocol 5 records whether an array is read-only, which compiling changes.
            digest.update(pickle.dumps(data, protocol=4))
    return digest.digest()
