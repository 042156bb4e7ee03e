"""Explicit SIMD for numba kernels: a vector type of sixteen float32 lanes, and a cache prefetch.

Numba vectorises simple loops, but cannot keep the accumulators of a matrix product in registers. A `Vector` is an LLVM
vector, which LLVM maps to the registers of the target CPU. It supports `+`, `-`, `*` and `/`.

Arrays must be C-contiguous. An `offset` counts elements from the start of the array and is not bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from pointprior.runtime.jit import inline_kernel

LANE_COUNT = 16
BLOCK_ROW_COUNT = 4
"""The number of output rows that `accumulate_matrix_product` keeps in registers."""

Vector = Any

_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_INTEGER_VECTOR = ir.VectorType(ir.IntType(32), LANE_COUNT)
_FLOAT_ALIGNMENT = 4
_MANTISSA_BITS = 23
# Adding this constant leaves the nearest integer in the lowest mantissa bits of a float32.
_ROUNDING_CONSTANT = 1.5 * 2**_MANTISSA_BITS
_LOG2_E = 1.442695041
_LN_2 = 0.693147181
_MIN_BINARY_EXPONENT = -60.0
# The arguments of llvm.prefetch: a read, with the highest temporal locality, into the data cache.
_PREFETCH_ARGUMENTS = (0, 3, 1)


class _VectorType(types.Type):
    """The numba type of a `Vector`."""


_vector_type = _VectorType("float32x16")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOAT_VECTOR)


def _emit_address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, pointee_type: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), pointee_type.as_pointer())


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    first_lane = builder.insert_element(_FLOAT_VECTOR(None), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first_lane, first_lane, _INTEGER_VECTOR(None))


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    """Start loading the element at `offset` of `array`, of any dtype, into the cache."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _emit_address(context, builder, array, arguments[0], arguments[1], cgutils.int8_t)
        flags = [cgutils.int32_t(value) for value in _PREFETCH_ARGUMENTS]
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(flag.type for flag in flags)])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], function_type)
        builder.call(function, [address, *flags])

    return types.none(array, types.int64), emit_code


@intrinsic
def load_vector(typing_context: Any, array: Any, offset: Any) -> Any:
    """Return the `LANE_COUNT` elements of `array` that start at `offset`."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _emit_address(context, builder, array, arguments[0], arguments[1], _FLOAT_VECTOR)
        return builder.load(address, align=_FLOAT_ALIGNMENT)

    return _vector_type(array, types.int64), emit_code


@intrinsic
def load_broadcast(typing_context: Any, array: Any, offset: Any) -> Any:
    """Return a vector with the element at `offset` of `array` in every lane."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _emit_address(context, builder, array, arguments[0], arguments[1], ir.FloatType())
        return _emit_broadcast(builder, builder.load(address))

    return _vector_type(array, types.int64), emit_code


@intrinsic
def store_vector(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` to the elements of `array` that start at `offset`."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _emit_address(context, builder, array, arguments[0], arguments[1], _FLOAT_VECTOR)
        builder.store(arguments[2], address, align=_FLOAT_ALIGNMENT)

    return types.none(array, types.int64, _vector_type), emit_code


@intrinsic
def broadcast_scalar(typing_context: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_broadcast(builder, arguments[0])

    return _vector_type(types.float32), emit_code


@intrinsic
def select_if_greater(typing_context: Any, left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where `left > right`, and `if_false` in the others."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        condition = builder.fcmp_ordered(">", arguments[0], arguments[1])
        return builder.select(condition, arguments[2], arguments[3])

    return _vector_type(_vector_type, _vector_type, _vector_type, _vector_type), emit_code


@intrinsic
def _scale_by_power_of_two(typing_context: Any, vector: Any, encoded_exponent: Any) -> Any:
    """Return `vector` times 2^n, where `encoded_exponent` is n + `_ROUNDING_CONSTANT`."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_bits = builder.bitcast(arguments[0], _INTEGER_VECTOR)
        exponent_bits = builder.bitcast(arguments[1], _INTEGER_VECTOR)
        exponent_field = builder.shl(exponent_bits, _INTEGER_VECTOR([_MANTISSA_BITS] * LANE_COUNT))
        return builder.bitcast(builder.add(vector_bits, exponent_field), _FLOAT_VECTOR)

    return _vector_type(_vector_type, _vector_type), emit_code


def _register_operator(python_operator: Callable[..., Any], instruction: str) -> None:
    """Implement `python_operator` for two vectors with the LLVM `instruction`, allowing fused multiply-add."""

    @intrinsic
    def apply_instruction(typing_context: Any, left: Any, right: Any) -> Any:
        def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return _vector_type(_vector_type, _vector_type), emit_code

    # Numba requires the same annotations here as on the returned lambda, which can have none.
    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        if left == right == _vector_type:
            return lambda left, right: apply_instruction(left, right)
        return None

    overload(python_operator)(select_implementation)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")


@inline_kernel
def compute_maximum(left: Vector, right: Vector) -> Vector:
    """Return the lane-wise maximum."""
    return select_if_greater(left, right, left, right)


@inline_kernel
def compute_exp(exponent: Vector) -> Vector:
    """Return e^`exponent` for `exponent` <= 0, with a relative error of about 3e-6.

    The result is 2^n · e^r for an integer n, with e^r from its Taylor polynomial of degree 5. It is clamped at 2^-60,
    because arithmetic on subnormal numbers is slow.
    """
    binary_exponent = compute_maximum(exponent * broadcast_scalar(_LOG2_E), broadcast_scalar(_MIN_BINARY_EXPONENT))
    encoded_integer = binary_exponent + broadcast_scalar(_ROUNDING_CONSTANT)
    nearest_integer = encoded_integer - broadcast_scalar(_ROUNDING_CONSTANT)
    remainder = (binary_exponent - nearest_integer) * broadcast_scalar(_LN_2)
    polynomial = broadcast_scalar(1 / 120) * remainder + broadcast_scalar(1 / 24)
    polynomial = polynomial * remainder + broadcast_scalar(1 / 6)
    polynomial = polynomial * remainder + broadcast_scalar(1 / 2)
    polynomial = polynomial * remainder + broadcast_scalar(1.0)
    polynomial = polynomial * remainder + broadcast_scalar(1.0)
    return _scale_by_power_of_two(polynomial, encoded_integer)


@inline_kernel
def accumulate_vector(array: np.ndarray, offset: int, vector: Vector) -> None:
    """Add `vector` to the elements of `array` that start at `offset`."""
    store_vector(array, offset, load_vector(array, offset) + vector)


@inline_kernel
def accumulate_matrix_product(
    output: np.ndarray,
    output_offset: int,
    left: np.ndarray,
    left_offset: int,
    left_row_stride: int,
    left_column_stride: int,
    right: np.ndarray,
    right_column: int,
    inner_size: int,
) -> None:
    """Add one block of a matrix product, of `BLOCK_ROW_COUNT` rows by `LANE_COUNT` columns, to `output`.

    Row r of the block starts r rows after `output_offset`. It receives the sum over i < `inner_size` of
    `left[left_offset + r * left_row_stride + i * left_column_stride] * right[i, right_column:]`.
    """
    output_width = output.shape[1]
    row_0 = load_vector(output, output_offset)
    row_1 = load_vector(output, output_offset + output_width)
    row_2 = load_vector(output, output_offset + 2 * output_width)
    row_3 = load_vector(output, output_offset + 3 * output_width)
    for inner_index in range(inner_size):
        right_vector = load_vector(right, inner_index * right.shape[1] + right_column)
        offset = left_offset + inner_index * left_column_stride
        row_0 = row_0 + load_broadcast(left, offset) * right_vector
        row_1 = row_1 + load_broadcast(left, offset + left_row_stride) * right_vector
        row_2 = row_2 + load_broadcast(left, offset + 2 * left_row_stride) * right_vector
        row_3 = row_3 + load_broadcast(left, offset + 3 * left_row_stride) * right_vector
    store_vector(output, output_offset, row_0)
    store_vector(output, output_offset + output_width, row_1)
    store_vector(output, output_offset + 2 * output_width, row_2)
    store_vector(output, output_offset + 3 * output_width, row_3)
