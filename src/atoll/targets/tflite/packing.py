"""XNNPACK packs a copy of the weights for each op that uses them, so a decoder's first step would double its memory."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from atoll.dialects import func, tfl
from atoll.ir import Block, Builder, Op, Shape, Type, Value, remove_dead_ops
from atoll.ir.types import F32
from atoll.ops import shapes

from .select import indices, transposed, with_unit_axes

MIN_BYTES = 1 << 19  # of weights whose copy is worth sparing
MIN_CALLED_BYTES = 1 << 23  # of weights whose layer takes so long that a call adds little
MANY_ROWS = 16  # from which on a product is as fast with its operands swapped
_DENSE = "tfl.fully_connected"


def pack_weights_once(module: Op) -> None:
    """Lets a dense layer in a loop share a subgraph with its twin outside, or keeps the twin's weights unpacked."""
    symbols = func.SymbolTable(module)
    for function in func.functions(module):
        in_loops = {
            op.operands[1]: op for loop in function.walk(tfl.WHILE) for op in loop.walk(_DENSE) if _is_large(op)
        }
        for op in function.body.ops if in_loops else ():
            if op.name == _DENSE and op.operands[1] in in_loops and _is_large(op):
                twin, weights, rows = in_loops[op.operands[1]], op.operands[1], _rows(op)
                if _bytes(weights) >= MIN_CALLED_BYTES and _is_same_layer(op, twin):
                    _call_one_subgraph(symbols, [op, in_loops.pop(weights)])
                elif weights.dtype is F32 and op[tfl.ACTIVATION] in ("NONE", "RELU") and not 1 < rows < MANY_ROWS:
                    op.replace_with([_without_packing(Builder(op), op)])


def _is_large(op: Op) -> bool:
    x, weights, _ = op.operands
    return x.dtype is F32 and x.type.is_static and _bytes(weights) >= MIN_BYTES


def _bytes(weights: Value) -> int:
    return weights.op["value"].nbytes if weights.op and weights.op.name in tfl.CONSTANTS else 0


def _rows(op: Op) -> int:
    return shapes.static(shapes.size(op.operands[0]) // op.operands[1].shape[1])


def _is_same_layer(op: Op, twin: Op) -> bool:
    biases = op.operands[2], twin.operands[2]
    has_same_bias = all(bias.type == tfl.NONE for bias in biases) or (biases[0] is biases[1] and _bytes(biases[0]) > 0)
    return has_same_bias and _rows(op) == _rows(twin) and op[tfl.ACTIVATION] == twin[tfl.ACTIVATION]


def _in_shape(b: Builder, x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else tfl.build(b, "reshape", [x, indices(b, shape)], Type(x.dtype, shape))


def _call_one_subgraph(symbols: func.SymbolTable, layers: Sequence[Op]) -> None:
    """LiteRT has no call, but an IF whose condition always holds."""
    first = layers[0]
    body = Block([first.operands[0].type])
    mapping = {first.operands[0]: body.args[0]}
    for op in (*(value.op for value in first.operands[1:] if value.op), first):
        body.insert(op.clone(mapping))
    body.insert(Op("func.return", [mapping[first.result]]))
    layer = symbols[symbols.add(func.new_function(first.loc.name or "dense", body)).name]
    for op in layers:
        b = Builder(op)
        x = _in_shape(b, op.operands[0], body.args[0].shape)
        call = b.create(tfl.IF, [tfl.constant(b, np.array(True))], [body.yielded[0].type])
        tfl.call_in_regions(call, [layer, layer], [x])
        op.replace_with([_in_shape(b, call.result, op.result.shape)])


def _without_packing(b: Builder, op: Op) -> Value:
    """One row is multiplied and summed. For many, x W' = (W x')', and only the right factor of a product is packed.

    It is all on four axes, where a GPU broadcasts a constant rightly.
    """
    x, weights, bias = op.operands
    rows, (units, depth), plain = _rows(op), weights.shape, {tfl.ACTIVATION: "NONE"}
    x, weights = _in_shape(b, x, (1, 1, rows, depth)), with_unit_axes(b, weights, (1, 1, units, depth))
    if rows == 1:
        terms = tfl.build(b, "mul", [weights, x], weights.type, **plain)
        y = tfl.build(b, "sum", [terms, indices(b, [3])], Type(F32, (1, 1, units, 1)), keep_dims=True)
        y = _in_shape(b, y, (1, 1, 1, units))
    else:
        y = tfl.build(b, "batch_matmul", [weights, x], Type(F32, (1, 1, units, rows)), adj_x=False, adj_y=True)
        y = transposed(b, y, (0, 1, 3, 2))
    if bias.type != tfl.NONE:
        y = tfl.build(b, "add", [y, bias], y.type, **plain)
    if op[tfl.ACTIVATION] == "RELU":
        y = tfl.build(b, "relu", [y], y.type)
    return _in_shape(b, y, op.result.shape)


def restore_layers(module: Op) -> None:
    """Undoes `_without_packing` in a file that was read, so that the quantiser meets the weights in a layer."""
    for op in module.walk("tfl.sum", "tfl.transpose"):
        product = op.operands[0].made_by("tfl.mul" if op.name == "tfl.sum" else "tfl.batch_matmul")
        if product and product.result.sole_user and _is_unpacked_layer(product, op):
            b, (weights, x) = Builder(op), product.operands
            (rows, _), (units, depth) = x.shape[-2:], weights.shape[-2:]
            operands = [_in_shape(b, x, (rows, depth)), with_unit_axes(b, weights, (units, depth)), tfl.no_value(b)]
            y = tfl.build(b, _DENSE[4:], operands, Type(F32, (rows, units)), **{tfl.ACTIVATION: "NONE"})
            op.replace_with([_in_shape(b, y, op.result.shape)])
    for function in func.functions(module):
        remove_dead_ops(function)


def _is_unpacked_layer(product: Op, last: Op) -> bool:
    (weights, x), axes = product.operands, last.operands[1].constant
    if weights.dtype is not F32 or _bytes(weights) < MIN_BYTES or not x.type.is_static or axes is None:
        return False
    if (
        not weights.rank == x.rank >= 2
        or weights.shape[-1] != x.shape[-1]
        or {*weights.shape[:-2], *x.shape[:-2]} - {1}
    ):
        return False
    if product.name == "tfl.mul":
        return x.shape[-2] == 1 and axes.tolist() == [x.rank - 1] and product[tfl.ACTIVATION] == "NONE"
    is_swap = axes.tolist() == [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    return bool(is_swap and product["adj_y"] and not product["adj_x"])
