"""What a density costs, read off its graph. A timing would make plans differ from run to run."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pytensor.compile.builders import OpFromGraph
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import Elemwise

#: Nanoseconds for one element, by the name of the operation, with its share of the gradient.
_ELEMENT = {
    **dict.fromkeys(["Exp", "Log", "Log1p", "Expm1", "Sigmoid", "Sin", "Cos"], 5),
    **dict.fromkeys(["Softplus", "Log1mexp", "Softmax", "LogSoftmax", "Tanh", "ArcTan"], 10),
    **dict.fromkeys(["Pow", "Erf", "Erfc", "Erfcx"], 15),
    **dict.fromkeys(["GammaLn", "Psi", "I0", "I1", "Ive"], 20),
    **dict.fromkeys(["GammaInc", "GammaIncC", "BetaInc", "Hyp2F1", "Owens_t"], 500),
}
_PLAIN, _NODE, _SCAN_STEP, _LAPACK_CALL, _LAPACK_FLOP = 0.15, 2.5, 400, 1800, 0.02
_FACTORIZATIONS = ("Cholesky", "Solve", "Det", "Inverse", "Eig", "Expm")


def microseconds(terms: Sequence[Any], sizes: Mapping[Any, int]) -> float:
    """Of the density and its gradient. ``sizes`` has the elements of each variable."""
    return _nanoseconds(terms, dict(sizes)) / 1000


def _nanoseconds(outputs: Sequence[Any], sizes: dict[Any, int]) -> float:
    """What does not depend on the variables in ``sizes`` is folded away by the compiler."""
    total = 0.0
    for node in toposort(outputs):
        if not any(each in sizes for each in node.inputs):
            continue
        given = [sizes.get(each) or _size(each, 1) for each in node.inputs]
        sizes |= {each: _size(each, max(given)) for each in node.outputs}
        total += _NODE + _price(node, given, sizes)
    return total


def _price(node: Any, given: list[int], sizes: Mapping[Any, int]) -> float:
    op, made = getattr(node.op, "core_op", node.op), max(sizes[each] for each in node.outputs)
    if isinstance(op, Scan):
        inner = {each: _size(each, 1) for each in op.inner_inputs}
        steps = max(made // max(_size(each, 1) for each in op.inner_outputs), 1)
        return steps * (_SCAN_STEP + 3 * _nanoseconds(op.inner_outputs, inner))
    if isinstance(op, OpFromGraph):
        return _nanoseconds(op.inner_outputs, dict(zip(op.inner_inputs, given, strict=True)))
    name = type(op.scalar_op if isinstance(op, Elemwise) else op).__name__
    if any(word in name for word in _FACTORIZATIONS):
        return _LAPACK_CALL + _LAPACK_FLOP * math.sqrt(given[0]) * max(given)
    if name == "Pow" and node.inputs[1] not in sizes:  # a square, as a rule
        return _PLAIN * made
    return _ELEMENT.get(name, _PLAIN) * (max(given) if name == "Dot" else made)


def _size(variable: Any, unknown: int) -> int:
    shape = getattr(getattr(variable, "data", variable.type), "shape", ())
    return unknown if None in shape else max(math.prod(shape), 1)
