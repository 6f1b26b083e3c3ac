"""A register of floats as a numba type, so that kernels say exactly what is kept in registers.

It holds 16 with AVX-512, and otherwise 8: one AVX2 register, or two of NEON's. A wider vector takes several
registers. Loads and stores take a 2-D float32 array whose rows are contiguous, and check no bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

try:  # transformers would otherwise make numba a requirement of the Hub files
    from llvmlite import ir
    from numba import float32, njit, types
    from numba.core import cgutils
    from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
except ImportError:  # the caller falls back to plain torch
    raise

Vector = Any  # a value of `VectorType`, for annotations
LANES = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)

# For the functions that kernels call.
inner = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
inlined = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, _nrt=False)


class VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(name=f"float32x{lanes}")
        self.lanes = lanes


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, ir.VectorType(ir.FloatType(), numba_type.lanes))


vector = VectorType(LANES)


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: VectorType) -> Any:
    if given == wanted:
        return value
    empty, scalar = context.get_value_type(wanted)(None), context.cast(builder, value, given, float32)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), wanted.lanes)(None))


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any, strided: bool = False) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    row_stride, column_stride = cgutils.unpack_tuple(builder, array.strides)
    row_start = cgutils.pointer_add(builder, array.data, builder.mul(args[1], row_stride))
    offset = builder.mul(args[2], column_stride if strided else column_stride.type(4))
    return cgutils.pointer_add(builder, row_start, offset, pointee.as_pointer())


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@intrinsic
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + LANES]`"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _FLOATS), align=4)

    return vector(array, types.intp, types.intp), emit


@intrinsic
def load_like(typing: Any, array: Any, row: Any, column: Any, like: Any) -> Any:
    """`load`, for a vector as wide as `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, args[3].type), align=4)

    return like(array, types.intp, types.intp, like), emit


@intrinsic(prefer_literal=True)
def zeros(typing: Any, lanes: Any) -> Any:
    """A vector of a constant number of `lanes`."""
    kind = VectorType(lanes.literal_value)
    return kind(lanes), lambda context, builder, signature, args: context.get_value_type(kind)(None)


@intrinsic
def item(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column]`, with any strides, and without the test for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, ir.FloatType(), strided=True))

    return float32(array, types.intp, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """`array[row, column : column + LANES] = value`"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args, args[3].type), align=4)

    return types.none(array, types.intp, types.intp, value), emit


@intrinsic
def prefetch(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Start to bring `array[row, column]` into the cache. It may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        read, keep, data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, keep, data)

    return types.none(array, types.intp, types.intp), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    return vector(value), lambda context, builder, signature, args: _as_vector(context, builder, args[0], value, vector)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes, by halves."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, half = args[0], LANES // 2
        while half:
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, _INTS([i ^ half for i in range(LANES)])))
            half //= 2
        return builder.extract_element(sums, ir.IntType(32)(0))

    return float32(vector), emit


@intrinsic
def sigmoid(typing: Any, value: Any) -> Any:
    """`1 / (1 + exp(-value))`, to float32 accuracy; NaN stays NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def constant(number: float) -> Any:
            return _FLOATS([number] * LANES)

        def multiply_add(*operands: Any) -> Any:
            return _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, *operands)

        x = builder.fneg(args[0])
        for comparison, limit in (("<", constant(-60.0)), (">", constant(60.0))):
            x = builder.select(builder.fcmp_ordered(comparison, x, limit), limit, x)
        # exp(x) = 2**n * exp(r). Adding 1.5 * 2**23 rounds to a whole number, which is left in the low bits.
        rounder = constant(1.5 * 2**23 + 127)
        biased = multiply_add(x, constant(1 / math.log(2)), rounder)
        r = multiply_add(builder.fsub(biased, rounder), constant(-math.log(2)), x)
        series = constant(1 / math.factorial(6))
        for degree in range(5, -1, -1):
            series = multiply_add(series, r, constant(1 / math.factorial(degree)))
        power = builder.bitcast(builder.shl(builder.bitcast(biased, _INTS), _INTS([23] * LANES)), _FLOATS)
        return builder.fdiv(constant(1.0), multiply_add(series, power, constant(1.0)))

    return vector(vector), emit


def _define(operators: tuple[Callable, ...], instruction: str) -> None:
    """Give vectors an arithmetic operator. A scalar operand is broadcast, and `a * b + c` may be fused."""

    def result_type(left: Any, right: Any) -> VectorType | None:
        return next((kind for kind in (left, right) if isinstance(kind, VectorType)), None)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        operands = [_as_vector(context, builder, *pair, signature.return_type) for pair in pairs]
        return getattr(builder, instruction)(*operands, flags=("contract",))

    for function in operators:
        type_callable(function)(lambda context: result_type)
        for operands in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
            lower_builtin(function, *operands)(emit)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul,), "fmul")
