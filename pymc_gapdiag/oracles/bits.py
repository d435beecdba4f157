"""Counter-based random numbers for compiled kernels.

The generator is Wang Yi's wyrand: one wide multiplication per 64 bits, with a counter as its only
state, so the draws of many paths overlap in the processor's pipeline.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

_STRIDE = np.uint64(0x2D358DCCAA6C78A5)
_MASK = np.uint64(0x8BB84B93962EACC9)


@intrinsic
def wide_product(typing_context: Any, left: Any, right: Any) -> Any:
    """The high and low words of a product of two unsigned 64-bit integers.

    With random bits on the left and n on the right, the high word is uniform on ``range(n)`` and
    the low word is good as further random bits.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, word = ir.IntType(128), ir.IntType(64)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        high = builder.trunc(builder.lshr(product, wide(64)), word)
        low = builder.trunc(product, word)
        return context.make_tuple(builder, signature.return_type, [high, low])

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), generate


@intrinsic
def select(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A choice without a branch, for conditions that no predictor can learn."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return if_true(types.boolean, if_true, if_true), generate


@intrinsic
def rarely(typing_context: Any, condition: Any) -> Any:
    """The condition, with a hint that keeps its branch out of the way of a tight loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flag = ir.IntType(1)
        expect = builder.module.declare_intrinsic(
            "llvm.expect", [flag], ir.FunctionType(flag, [flag, flag])
        )
        return builder.call(expect, [arguments[0], flag(0)])

    return types.boolean(types.boolean), generate


@njit(inline="always", cache=True)
def next_bits(counter: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The next counter, and 64 random bits."""
    counter += _STRIDE
    high, low = wide_product(counter, counter ^ _MASK)
    return counter, high ^ low


@njit(inline="always", cache=True)
def to_uniform(bits: np.uint64) -> float:
    """Random bits as a number strictly between 0 and 1."""
    return (np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52
