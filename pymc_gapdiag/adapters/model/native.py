"""Graphs of a row as machine code, which any numba kernel can call by its address.

PyTensor's numba backend compiles a graph, and caches it on disk. We call that very function, in
numba's own calling convention, so nothing more is compiled for a model: a C wrapper would make
LLVM optimize the whole graph again in each process. All that is not public in numba's API is here.

From ``@njit`` code, with ``row`` and ``gradient`` contiguous float64 arrays of the layout's width::

    log_density = call_density(density.address, row)
    log_density = call_gradient(density.gradient_address, row, gradient)

Pass the addresses as arguments, so that the kernel can be cached. They hold for as long as the
``Density`` lives, and in its process alone. Where the graph raises, the result is NaN.
"""

import warnings
from typing import Any, NamedTuple

import pymc as pm
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_ROW = types.float64[::1]
_SCALAR, _VECTOR = (types.Array(types.float64, ndim, "A") for ndim in (0, 1))


class Native(NamedTuple):
    """A compiled graph from a row to a scalar, or to a scalar and a vector of the row's length."""

    #: PyTensor's function, which owns the code.
    function: Any
    address: int
    #: Some operation has no numba form, and calls back into Python.
    calls_python: bool


def compile_graph(row: Any, outputs: list) -> Native:
    """The graph must have no shared variables."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        function = pm.compile([row], outputs, mode="NUMBA", on_unused_input="ignore")
        function.vm.jit_fn.get_call_template((_ROW,), {})
    function.trust_input = True
    (result,) = function.vm.jit_fn.overloads.values()
    returned = [(each.dtype, each.ndim) for each in result.signature.return_type]
    if returned != [(types.float64, ndim) for ndim in range(len(outputs))]:
        raise TypeError(f"The compiled graph returns {result.signature.return_type}.")
    return Native(
        function,
        result.library.get_pointer_to_function(result.fndesc.llvm_func_name),
        any("object mode" in str(each.message) for each in caught),
    )


@intrinsic
def call_density(typing_context: Any, address: Any, row: Any) -> Any:
    """The scalar at a row."""
    return types.float64(types.int64, row), _generate


@intrinsic
def call_gradient(typing_context: Any, address: Any, row: Any, vector: Any) -> Any:
    """The scalar at a row. Fills in the vector."""
    return types.float64(types.int64, row, vector), _generate


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def array(kind: Any, value: Any) -> Any:
        return context.make_array(kind)(context, builder, value)

    given, *wanted = map(array, signature.args[1:], arguments[1:], strict=True)
    # A view without an owner, so that the callee's reference counting costs nothing. The cast is
    # for kernels that are also compiled for tables, with integer rows that never get here.
    row = context.make_array(_ROW)(context, builder)
    data = builder.bitcast(given.data, row.data.type)
    size = given.itemsize
    context.populate_array(
        row, data=data, shape=[given.nitems], strides=[size], itemsize=size, meminfo=None
    )
    kinds = (_SCALAR, _VECTOR)[: 1 + len(wanted)]
    returned = types.Tuple(kinds)
    pointer = context.call_conv.get_function_type(returned, [_ROW]).as_pointer()
    status, outputs = context.call_conv.call_function(
        builder, builder.inttoptr(arguments[0], pointer), returned, [_ROW], [row._getvalue()]
    )
    value = cgutils.alloca_once_value(builder, ir.DoubleType()(float("nan")))
    with builder.if_then(status.is_error, likely=False):
        for target in wanted:
            # A double with every bit set is NaN.
            cgutils.memset(builder, target.data, builder.mul(target.nitems, target.itemsize), 0xFF)
    with builder.if_then(builder.not_(status.is_error), likely=True):
        scalar, *vectors = map(array, kinds, cgutils.unpack_tuple(builder, outputs), strict=True)
        builder.store(builder.load(scalar.data), value)
        for source, target in zip(vectors, wanted, strict=True):
            _copy(builder, source, target)
        for output in (scalar, *vectors):
            _release(builder, output.meminfo)
    return builder.load(value)


def _copy(builder: Any, source: Any, target: Any) -> None:
    """An output may be a strided view."""
    (stride,) = cgutils.unpack_tuple(builder, source.strides)
    with builder.if_else(builder.icmp_signed("==", stride, target.itemsize)) as (whole, strided):
        with whole:
            cgutils.raw_memcpy(builder, target.data, source.data, target.nitems, target.itemsize)
        with strided, cgutils.for_range(builder, target.nitems) as loop:
            element = cgutils.pointer_add(builder, source.data, builder.mul(loop.index, stride))
            builder.store(builder.load(element), builder.gep(target.data, [loop.index]))


def _release(builder: Any, owner: Any) -> None:
    """By the runtime's C function, which a kernel without reference counts can call too."""
    kind = ir.FunctionType(ir.VoidType(), [owner.type])
    release = cgutils.get_or_insert_function(builder.module, kind, "NRT_MemInfo_release")
    with builder.if_then(cgutils.is_not_null(builder, owner)):
        builder.call(release, [owner])
