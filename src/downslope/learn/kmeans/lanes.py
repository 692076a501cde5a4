"""Sixteen float32 as one value for Numba, which will not keep an array's sums in registers.

LLVM maps these to whatever vector instructions the processor has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 16
MANY_REGISTERS = bool(binding.get_host_cpu_features().get("avx512f"))
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
# Not `fastmath=True`, which would assume that there is no infinity.
_FLAGS = {"reassoc", "contract", "nsz"}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compiled on first use and cached on disk. It releases the GIL and starts no threads."""
    options |= {"nogil": True, "fastmath": _FLAGS, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return njit(**options)(function)


def lean_kernel(function: Callable[..., Any]) -> Any:
    """One that allocates nothing. Counting references to its arrays would double its time."""
    return kernel(function, forceinline=True, _nrt=False)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes()


def _spread(builder: Any, number: Any) -> Any:
    one = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def zeros(_typing: Any) -> Any:
    return _LANES(), lambda *_: _VECTOR(None)


@intrinsic
def load(_typing: Any, numbers: Any, start: Any) -> Any:
    """From a contiguous float32 array, counting as if it were flat."""

    def build(context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        address = builder.gep(
            context.make_array(numbers)(context, builder, given[0]).data, [given[1]]
        )
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return _LANES(numbers, start), build


@intrinsic
def add_square(_typing: Any, total: Any, lanes: Any, number: Any) -> Any:
    """total + (lanes - number)²."""

    def build(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        apart = builder.fsub(given[1], _spread(builder, given[2]))
        square = builder.fmul(apart, apart, flags=["contract"])
        return builder.fadd(given[0], square, flags=["contract"])

    return _LANES(total, lanes, types.float32), build


@intrinsic
def plus(_typing: Any, first: Any, second: Any) -> Any:
    return _LANES(first, second), lambda _context, builder, _signature, given: builder.fadd(*given)


@intrinsic
def minus(_typing: Any, first: Any, second: Any) -> Any:
    return _LANES(first, second), lambda _context, builder, _signature, given: builder.fsub(*given)


@intrinsic
def least(_typing: Any, lanes: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        kind, name = (
            ir.FunctionType(ir.FloatType(), [_VECTOR]),
            f"llvm.vector.reduce.fmin.v{WIDTH}f32",
        )
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, given, fastmath=["nnan", "nsz"])

    return types.float32(lanes), build


@intrinsic
def place_of(_typing: Any, lanes: Any, number: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        equal = builder.fcmp_unordered("==", given[0], _spread(builder, given[1]))
        bits = builder.zext(builder.bitcast(equal, ir.IntType(WIDTH)), ir.IntType(64))
        return builder.and_(builder.cttz(bits, ir.IntType(1)(0)), ir.IntType(64)(WIDTH - 1))

    return types.int64(lanes, types.float32), build


@intrinsic
def without(_typing: Any, lanes: Any, place: Any) -> Any:
    """With infinity in that place."""

    def build(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        places = _VECTOR([float(at) for at in range(WIDTH)])
        here = builder.fcmp_ordered("==", places, _spread(builder, given[1]))
        return builder.select(here, _VECTOR([float("inf")] * WIDTH), given[0])

    return _LANES(lanes, types.float32), build
