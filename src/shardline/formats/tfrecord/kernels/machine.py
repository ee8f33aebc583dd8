"""Single instructions that numba does not offer."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

# numba's target rather than the host: its cache is keyed on the same list of features.
HAS_CRC32C = "+sse4.2" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def _address(context: Any, builder: Any, signature: Any, args: Any, bits: int) -> Any:
    """A pointer to an integer of `bits`, at index `args[1]` of the byte array `args[0]`."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(bits).as_pointer())


def _loader(bits: int) -> Any:
    def load(typing: Any, data: Any, at: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            word = builder.load(_address(context, builder, signature, args, bits), align=1)
            return builder.zext(word, ir.IntType(64))

        return types.int64(data, types.int64), emit

    return intrinsic(load)


def _storer(bits: int) -> Any:
    def store(typing: Any, data: Any, at: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            word = builder.trunc(args[2], ir.IntType(bits))
            builder.store(word, _address(context, builder, signature, args, bits), align=1)

        return types.void(data, types.int64, types.int64), emit

    return intrinsic(store)


# load(data, at) and store(data, at, value), at any alignment
load8, load32, load64 = _loader(8), _loader(32), _loader(64)
store8, store32, store64 = _storer(8), _storer(32), _storer(64)


@intrinsic
def crc_by_instruction(typing: Any, crc: Any, word: Any) -> Any:
    """The CRC32C state after the eight bytes of `word`. Only where HAS_CRC32C."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * 2)
        name = "llvm.x86.sse42.crc32.64.64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return types.int64(types.int64, types.int64), emit


@intrinsic
def copy(typing: Any, out: Any, at: Any, data: Any, start: Any, size: Any) -> Any:
    """`out[at:at + size] = data[start:start + size]`, for byte arrays that do not overlap."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = context.make_array(out)(context, builder, args[0]).data
        source = context.make_array(data)(context, builder, args[2]).data
        target, source = builder.gep(target, [args[1]]), builder.gep(source, [args[3]])
        cgutils.raw_memcpy(builder, target, source, args[4], 1)

    return types.void(out, types.int64, data, types.int64, types.int64), emit
