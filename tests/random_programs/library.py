"""Statements whose ops atoll decomposes. Here they meet open sizes, empty tensors and the loop optimiser."""

from .scope import is_fixed, spelled, statement, with_dim
from .tensors import is_filled, product


def _is_image(value):
    return value.rank == 4 and is_filled(value.shape[-1]) and value.shape[-1] < 20


@statement()
def order(s):
    x, axis = s.pick_axis()
    direction = s.choose("ASCENDING", "DESCENDING")
    s.let(s.choose(f"tf.sort({x}, {axis}, '{direction}')", f"tf.roll({x}, {s.integer()}, {axis})"), x.shape)


@statement()
def segments(s):
    x = s.pick(lambda v: v.rank)
    count, kind = s.choose(1, 2, 3), s.choose("sum", "mean", "max", "sqrt_n")
    ids = f"(tf.range({x.shape[0]}) + {s.integer()}) % {count + 1} - 1"
    s.let(f"tf.maximum(tf.math.unsorted_segment_{kind}({x}, {ids}, {count}), -2.0)", (count, *x.shape[1:]))


@statement()
def scatter(s):
    x = s.pick(lambda v: v.rank)
    dim, kind = x.shape[0], s.choose("update", "add", "sub", "max")
    rows = s.choose(
        f"tf.range(0, {dim}, 2)[:, None]", f"tf.range({dim} - 1, -1, -1)[:, None]", f"tf.where({x} > 0.137)"
    )
    updates = f"tf.cos(tf.gather_nd({x}, {rows}))"
    placed = f"tf.scatter_nd(tf.cast({rows}, tf.int32), {updates}, tf.shape({x}))"
    s.let(s.choose(f"tf.tensor_scatter_nd_{kind}({x}, {rows}, {updates})", placed), x.shape)


@statement()
def by_lengths(s):
    """Each row has a length of its own."""
    x = s.pick(lambda v: v.rank > 1)
    rows, dim = x.shape[:2]
    lengths = f"(tf.range({rows}) + {s.integer()}) % ({dim} + 1)"
    match s.choose("reverse", "last", "ragged"):
        case "reverse":
            s.let(f"tf.reverse_sequence({x}, {lengths}, 1, 0)", x.shape)
        case "last":
            padded = f"tf.pad({x}, {[[0, 0], [1, 0], *[[0, 0]] * (x.rank - 2)]})"
            s.let(f"tf.gather({padded}, {lengths}, batch_dims=1)", with_dim(x.shape, 1))
        case "ragged":
            s.let(f"tf.boolean_mask({x}, tf.sequence_mask({lengths}, {dim}))", (None, *x.shape[2:]))


@statement()
def normalise(s):
    x, axis = s.pick_axis(is_filled)
    moments = f"*tf.nn.moments({x}, [{axis}], keepdims=True)"
    forms = f"tf.nn.batch_normalization({x}, {moments}, 0.1, 0.9, 0.5)", f"tf.math.l2_normalize({x}, {axis}, 0.1)"
    s.let(s.choose(*forms, f"{x} - tf.reduce_logsumexp({x}, {axis}, True)", f"tf.math.softplus({x})"), x.shape)


@statement()
def attention(s):
    q = s.pick(lambda v: v.rank == 3 and is_fixed(v.shape[2]))
    k = s.pick(lambda v: v.rank == 3 and v.shape[::2] == q.shape[::2])
    scores = f"tf.einsum('bqd,bkd->bqk', tf.tanh({q}), tf.tanh({k}))"
    causal = f"{scores} - 9.0 * (1.0 - tf.linalg.band_part(tf.ones({spelled([q.shape[1], k.shape[1]])}), -1, 0))"
    s.let(f"tf.einsum('bqk,bkd->bqd', tf.nn.softmax({s.choose(scores, causal)}), {k})", q.shape)


@statement()
def enlarge(s):
    x = s.pick(_is_image)
    batch, height, width, channels = x.shape
    doubled = (batch, product(height, 2), product(width, 2))
    match s.choose("transposed", "depth", "repeat", "resize"):
        case "transposed":
            kernel, shape = s.weights(s.choose(2, 3), 3, 2, channels), (*doubled, 2)
            s.let(f"tf.nn.conv2d_transpose({x}, {kernel}, {spelled(shape)}, 2)", shape)
        case "depth":
            s.let(f"tf.nn.depth_to_space({x} @ {s.weights(channels, 4)}, 2)", (*doubled, 1))
        case "repeat":
            s.let(f"tf.repeat({x}, 2, 1)", with_dim(x.shape, 1, doubled[1]))
        case "resize":
            s.let(f"tf.image.resize({x}, [3, 4], '{s.choose('bilinear', 'nearest')}')", (batch, 3, 4, channels))


@statement()
def frames(s):
    x = s.pick(lambda v: 0 < v.rank < 4)
    length, step = s.choose(2, 3, 4), s.choose(1, 2)
    s.let(f"tf.signal.frame({x}, {length}, {step}, {s.chance(0.5)})", (*x.shape[:-1], None, length))


@statement()
def count(s):
    x = s.pick()
    ids = f"tf.reshape(tf.cast({x} > 0.137, tf.int32) + tf.cast({x} > -0.73, tf.int32), [-1])"
    forms = f"tf.unique({ids}).y", f"tf.math.bincount({ids})", f"tf.repeat(tf.range(tf.size({x})) % 3, {ids})"
    s.let(f"tf.sin(tf.cast({s.choose(*forms)}, tf.float32))", [None])
