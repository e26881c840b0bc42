"""The code of `lanes` in LLVM's IR. Only the compiler imports this."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import signature, templates
from numba.extending import lower_builtin, models, register_model

from lumamark.pixels.lanes import (
    RUN,
    cast,
    doubled,
    evens,
    full,
    high_product,
    last,
    least,
    load,
    load_runs,
    most,
    prefetch,
    running_sums,
    store,
    sum_runs,
    widened,
)

_INDEX = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{count} x {dtype}")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager[lanes.dtype].get_value_type(), lanes.count))


def _compiled(function: Any, result: Callable[..., Any], *arguments: Any) -> Callable[[Any], Any]:
    """Register the code of `function` for these classes of arguments. `result` gives its type from theirs."""

    class Typing(templates.AbstractTemplate):
        key, prefer_literal = function, True

        def generic(self, given: tuple[Any, ...], named: object) -> Any:
            fits = len(given) == len(arguments) and all(map(isinstance, given, arguments))
            return signature(result(*given), *given) if fits else None

    templates.infer_global(function)(Typing)
    return lower_builtin(function, *arguments)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: int | None = None) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    index = at if at.type.width == 64 else builder.zext(at, ir.IntType(64))
    pointer, item = builder.gep(data, [index]), context.get_value_type(kind.dtype)
    return builder.bitcast(pointer, ir.VectorType(item, count).as_pointer()) if count else pointer


def _shuffled(builder: Any, first: Any, second: Any, places: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(places))(list(places)))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return _converted(context, builder, value, kind, lanes.dtype)
    empty = context.get_value_type(lanes)(ir.Undefined)
    one = builder.insert_element(empty, context.cast(builder, value, kind, lanes.dtype), _INDEX(0))
    return _shuffled(builder, one, empty, [0] * lanes.count)


def _converted(context: Any, builder: Any, values: Any, lanes: Lanes, dtype: Any) -> Any:
    wanted = context.get_value_type(Lanes(dtype, lanes.count))
    if wanted == values.type:
        return values
    if isinstance(dtype, types.Float):
        return (builder.sitofp if lanes.dtype.signed else builder.uitofp)(values, wanted)
    if isinstance(lanes.dtype, types.Float):
        return builder.fptosi(values, wanted)
    if dtype.bitwidth < lanes.dtype.bitwidth:
        return builder.trunc(values, wanted)
    return (builder.sext if lanes.dtype.signed else builder.zext)(values, wanted)


@_compiled(
    load,
    lambda array, at, count: Lanes(array.dtype, count.literal_value),
    types.Array,
    types.Integer,
    types.IntegerLiteral,
)
def _load(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return builder.load(
        _pointer(context, builder, call.args[0], values[0], values[1], call.return_type.count), align=1
    )


@_compiled(store, lambda *_: types.none, types.Array, types.Integer, Lanes)
def _store(context: Any, builder: Any, call: Any, values: Any) -> Any:
    array, _, lanes = call.args
    narrowed = _converted(context, builder, values[2], lanes, array.dtype)
    builder.store(narrowed, _pointer(context, builder, array, values[0], values[1], lanes.count), align=1)
    return context.get_dummy_value()


@_compiled(prefetch, lambda *_: types.none, types.Array, types.Integer)
def _prefetch(context: Any, builder: Any, call: Any, values: Any) -> Any:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
    place = builder.bitcast(_pointer(context, builder, call.args[0], *values), cgutils.voidptr_t)
    to_read, second_level, data = _INDEX(0), _INDEX(2), _INDEX(1)
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"),
        [place, to_read, second_level, data],
    )
    return context.get_dummy_value()


@_compiled(full, lambda count, value: Lanes(value, count.literal_value), types.IntegerLiteral, types.Number)
def _full(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return _as_lanes(context, builder, values[1], call.args[1], call.return_type)


@_compiled(widened, lambda lanes: Lanes(types.Integer(f"int{2 * lanes.dtype.bitwidth}"), lanes.count), Lanes)
@_compiled(cast, lambda lanes, dtype: Lanes(dtype.dtype, lanes.count), Lanes, types.NumberClass)
def _cast(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return _converted(context, builder, values[0], call.args[0], call.return_type.dtype)


@_compiled(
    load_runs, lambda array, *_: Lanes(array.dtype, RUN * RUN), types.Array, types.Array, types.Integer
)
def _load_runs(context: Any, builder: Any, call: Any, values: Any) -> Any:
    starts = _pointer(context, builder, call.args[1], *values[1:])
    runs = []
    for run in range(RUN):
        start = builder.load(builder.gep(starts, [_INDEX(run)]))
        runs.append(builder.load(_pointer(context, builder, call.args[0], values[0], start, RUN), align=1))
    while len(runs) > 1:
        pairs = zip(runs[::2], runs[1::2], strict=True)
        runs = [_shuffled(builder, *pair, range(2 * runs[0].type.count)) for pair in pairs]
    return runs[0]


@_compiled(
    sum_runs, lambda lanes, count: Lanes(lanes.dtype, count.literal_value), Lanes, types.IntegerLiteral
)
def _sum_runs(context: Any, builder: Any, call: Any, values: Any) -> Any:
    sums, add = values[0], builder.fadd if isinstance(call.return_type.dtype, types.Float) else builder.add
    while (count := sums.type.count) > call.return_type.count:
        sums = add(*(_shuffled(builder, sums, sums, range(first, count, 2)) for first in (0, 1)))
    return sums


@_compiled(running_sums, lambda lanes: lanes, Lanes)
def _running_sums(context: Any, builder: Any, call: Any, values: Any) -> Any:
    sums, count = values[0], call.return_type.count
    for level in range((count - 1).bit_length()):
        shifted = range(count - (1 << level), 2 * count - (1 << level))
        sums = builder.add(sums, _shuffled(builder, sums.type(None), sums, shifted))
    return sums


def _rearranging(function: Any) -> None:
    """Compile a function that only moves lanes, by seeing where it moves their numbers."""

    def code(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return _shuffled(builder, values[0], values[0], function(np.arange(call.args[0].count)).tolist())

    _compiled(function, lambda lanes: Lanes(lanes.dtype, len(function(np.arange(lanes.count)))), Lanes)(code)


def _high_product(builder: Any, first: Any, second: Any) -> Any:
    wide = ir.VectorType(_INDEX, first.type.count)
    product = builder.mul(builder.sext(first, wide), builder.sext(second, wide))
    return builder.trunc(builder.lshr(product, wide([16] * wide.count)), first.type)


def _choosers(comparison: str) -> list[Callable[..., Any]]:
    def chooser(compare: Any) -> Callable[..., Any]:
        return lambda builder, *pair: builder.select(compare(builder, comparison, *pair), *pair)

    return [chooser(ir.IRBuilder.icmp_signed), chooser(ir.IRBuilder.fcmp_ordered)]


def _elementwise(function: Any, on_integers: Any, on_floats: Any = None) -> None:
    def code(context: Any, builder: Any, call: Any, values: Any) -> Any:
        lanes = call.args[0]
        second = _as_lanes(context, builder, values[1], call.args[1], lanes)
        return (on_floats if isinstance(lanes.dtype, types.Float) else on_integers)(
            builder, values[0], second
        )

    _compiled(function, lambda lanes, _: lanes, Lanes, types.Type)(code)


_elementwise(operator.add, ir.IRBuilder.add, ir.IRBuilder.fadd)
_elementwise(operator.sub, ir.IRBuilder.sub, ir.IRBuilder.fsub)
_elementwise(operator.mul, ir.IRBuilder.mul, ir.IRBuilder.fmul)
_elementwise(operator.truediv, None, ir.IRBuilder.fdiv)
_elementwise(operator.and_, ir.IRBuilder.and_)
_elementwise(operator.rshift, ir.IRBuilder.ashr)
_elementwise(high_product, _high_product)
_elementwise(least, *_choosers("<"))
_elementwise(most, *_choosers(">"))
_rearranging(last)
_rearranging(evens)
_rearranging(doubled)
