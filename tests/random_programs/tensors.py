"""Statements on tensors. They lean towards what simplification looks for, and towards its near misses."""

import math

from .scope import NothingFits, broadcast, is_fixed, spelled, statement, with_dim

BOUNDED = ("tf.tanh({})", "tf.sigmoid({})", "tf.sin({})")
UNARY = (*BOUNDED, "tf.nn.relu({})", "-{}", "tf.abs({})", "tf.nn.elu({})", "tf.exp(tf.tanh({}))", "tf.identity({})")


def is_filled(dim):
    return is_fixed(dim) and dim > 0


def total(*dims):
    return sum(dims) if is_fixed(*dims) else f"({' + '.join(sorted(map(str, dims)))})"


def product(*dims):
    return math.prod(dims) if is_fixed(*dims) else f"({' * '.join(sorted(map(str, dims)))})"


def partner(s, x):
    """Something that broadcasts with `x`, and the shape of both together."""
    part = tuple(dim if s.chance(0.7) else 1 for dim in x.shape[s.random.randint(0, x.rank) :])
    part = (s.choose(1, 2), *[1] * (x.rank - len(part)), *part) if x.rank < 4 and s.chance(0.15) else part
    match s.choose("value", "value", "value", "weights", "number", "fill"):
        case "weights":
            part = tuple(dim if is_fixed(dim) else 1 for dim in part)
            return s.weights(*part), broadcast(x.shape, part)
        case "fill" if part:
            return f"tf.fill({spelled(part)}, {s.choose(0.0, 1.0, 0.5)})", broadcast(x.shape, part)
        case "number":
            return s.choose(0.0, 1.0, -1.0, 2.0, 0.3), x.shape
    y = s.pick(lambda v: broadcast(x.shape, v.shape) is not None)
    return y, broadcast(x.shape, y.shape)


@statement(4)
def unary(s):
    x = s.pick()
    s.let(s.choose(*UNARY).format(x), x.shape)


@statement(10)
def binary(s):
    x = s.pick()
    y, shape = partner(s, x)
    x, y = s.choose((x, y), (y, x))
    if s.chance(0.1):
        return s.let(f"{x} / (tf.abs({y}) + 1.0)", shape)
    return s.let(f"tf.{s.choose('add', 'add', 'subtract', 'multiply', 'maximum', 'minimum')}({x}, {y})", shape)


@statement(2)
def select(s):
    x = s.pick()
    y, shape = partner(s, x)
    filled = f"tf.fill(tf.shape({x}), {s.choose(True, False)})"
    tests = [s.choose(f"({x} > 0.137)", s.condition(), filled) for _ in range(2)]
    test = s.choose("{}", "{}", "tf.logical_and({}, {})", "tf.logical_or({}, {})", "tf.logical_not({})").format(*tests)
    s.let(f"tf.where({test}, {x}, {y})", shape)


@statement()
def gate(s):
    """Masked by a huge number, as attention is."""
    x = s.pick()
    huge = s.choose(-1e9, -1e30, -3.4e38)
    s.let(f"tf.sigmoid({x} + {huge} * tf.cast({x} > 0.137, tf.float32))", x.shape)


@statement(4)
def reduce(s):
    x, axis = s.pick_axis()
    axes, keep = sorted({axis, s.choose(axis, axis, s.random.randrange(x.rank))}), s.chance(0.4)
    kinds = ["tf.reduce_sum({})", "tf.maximum(tf.reduce_max({}), -2.0)", "tf.minimum(tf.reduce_min({}), 2.0)"]
    kinds += ["tf.reduce_mean({})"] * 2 * all(is_filled(x.shape[each]) for each in axes)
    shape = [1 if i in axes else dim for i, dim in enumerate(x.shape) if keep or i not in axes]
    s.let(s.choose(*kinds).format(f"{x}, {[each - s.choose(0, x.rank) for each in axes]}, {keep}"), shape)


@statement(2)
def along_axis(s):
    x, axis = s.pick_axis()
    flags = f"{s.chance(0.5)}, {s.chance(0.5)}"
    s.let(
        s.choose("tf.nn.softmax({}, {})", "tf.nn.log_softmax({}, {})", f"tf.cumsum({{}}, {{}}, {flags})").format(
            x, axis
        ),
        x.shape,
    )


@statement(2)
def transpose(s):
    x = s.pick(lambda v: v.rank > 1)
    for _ in range(s.choose(1, 1, 2)):
        s.used.add(x)
        order = s.random.sample(range(x.rank), x.rank)
        x = s.let(f"tf.transpose({x}, {order})", [x.shape[axis] for axis in order])


@statement(2)
def reverse(s):
    x, axis = s.pick_axis()
    text = s.choose(f"tf.reverse({x}, [{axis}])", f"{x}[{':, ' * axis}::-1]")
    s.let(s.choose(text, f"tf.reverse({text}, [{s.random.randrange(x.rank)}])"), x.shape)


@statement(4)
def reshape(s):
    x, axis = s.pick_axis(most_rank=4)
    match s.choose("expand", "squeeze", "merge", "swap", "there and back"):
        case "squeeze" if x.shape[axis] == 1:
            return s.let(f"tf.squeeze({x}, {axis})", with_dim(x.shape, axis))
        case "merge" | "squeeze":
            shape = (*x.shape[:axis], product(*x.shape[axis : axis + 2]), *x.shape[axis + 2 :])
        case "swap":
            shape = x.shape[::-1]
        case "there and back":
            return s.let(f"tf.reshape(tf.sin(tf.reshape({x}, [-1])), tf.shape({x}))", x.shape)
        case _:
            return s.let(f"tf.expand_dims({x}, {axis})", with_dim(x.shape, axis, 1, x.shape[axis]))
    can_infer = all(map(is_filled, with_dim(shape, axis))) and s.chance(0.5)
    return s.let(f"tf.reshape({x}, {spelled(with_dim(shape, axis, -1) if can_infer else shape)})", shape)


@statement(4)
def stride(s):
    x, axis = s.pick_axis()
    begin, end = (s.choose(None, None, 0, 1, 2, -1, -2, s.integer()) for _ in range(2))
    step, dim = s.choose(1, 1, 1, 2, -1, -2, 3), x.shape[axis]
    known = is_fixed(dim, begin or 0, end or 0)
    size = len(range(dim)[begin:end:step]) if known else None
    s.let(f"{x}[{':, ' * axis}{begin}:{end}:{step}]".replace("None", ""), with_dim(x.shape, axis, size))


@statement(2)
def window(s):
    """`tf.slice`, whose length may turn out to be -1 for all the rest."""
    x, axis = s.pick_axis()
    dim = x.shape[axis]
    start = s.choose(0, 0, f"{dim} // 2", f"tf.minimum({dim}, 1)")
    length = s.choose(-1, f"{dim} - {start}", f"{dim} - {start} - 1", f"tf.minimum({dim} - {start}, {s.integer()})")
    begin, size = (spelled(with_dim([other] * x.rank, axis, own)) for other, own in ((0, start), (-1, length)))
    s.let(f"tf.slice({x}, {begin}, {size})", with_dim(x.shape, axis, None))


@statement(3)
def index(s):
    x, axis = s.pick_axis(is_filled)
    dim = x.shape[axis]
    at = s.choose(
        s.random.randrange(dim), f"{s.integer()} % {dim}", f"tf.cast({s.integer()}, tf.int64) * 1103515245 % {dim}"
    )
    forms = f"{x}[{':, ' * axis}{at}]", f"{x}[{':, ' * axis}{at} - {dim}]", f"tf.gather({x}, {at}, axis={axis})"
    s.let(s.choose(*forms), with_dim(x.shape, axis))


@statement(3)
def gather(s):
    x, axis = s.pick_axis()
    dim = x.shape[axis]
    options = [(f"tf.range({dim})", dim), (f"tf.range({dim} - 1, -1, -1)", dim), (f"tf.range(0, {dim}, 2)", None)]
    options += [(f"tf.range(tf.minimum({dim}, tf.abs({s.integer()})))", None), (f"tf.range({dim}) // 2", dim)]
    if is_filled(dim):
        first = s.random.randrange(dim)
        for run in (range(first, dim), range(first, -1, -1), s.random.choices(range(dim), k=dim)):
            options.append((list(run), len(run)))
    indices, size = s.choose(*options)
    s.let(f"tf.gather({x}, {indices}, axis={axis})", with_dim(x.shape, axis, size))


@statement(3)
def concat(s):
    x, axis = s.pick_axis()
    y = s.pick(lambda v: v.rank == x.rank and with_dim(v.shape, axis) == with_dim(x.shape, axis))
    s.let(f"tf.concat([{x}, {y}], {axis})", with_dim(x.shape, axis, total(x.shape[axis], y.shape[axis])))


@statement(2)
def stack(s):
    x = s.pick(lambda v: v.rank < 4)
    parts = [x, *(s.pick(lambda v: v.shape == x.shape) for _ in range(s.choose(0, 1, 2)))]
    axis = s.random.randint(0, x.rank)
    s.let(f"tf.stack({spelled(parts)}, {axis})", (*x.shape[:axis], len(parts), *x.shape[axis:]))


@statement(2)
def split(s):
    x, axis = s.pick_axis(lambda dim: is_filled(dim) and dim < 5)
    dim = x.shape[axis]
    count = s.choose(*(n for n in range(1, dim + 1) if dim % n == 0))
    parts, dims = s.choose((f"tf.split({x}, {count}, {axis})", [dim // count]), (f"tf.unstack({x}, {dim}, {axis})", []))
    s.lines.append(f"{(name := s.name())} = {parts}")
    for part in s.choose([0], [-1], [0, -1]):
        s.let(f"{name}[{part}]", with_dim(x.shape, axis, *dims))


@statement(3)
def repeat(s):
    x, axis = s.pick_axis(most_rank=3)
    times = s.choose(1, 2, 2, f"({s.integer()} % 3)")
    if x.shape[axis] == 1 or s.chance(0.4):
        shape = with_dim(x.shape, axis, times) if x.shape[axis] == 1 else (times, *x.shape)
        return s.let(f"tf.broadcast_to({x}, {spelled(shape)})", shape)
    multiples = spelled(with_dim([1] * x.rank, axis, times))
    return s.let(f"tf.tile({x}, {multiples})", with_dim(x.shape, axis, product(x.shape[axis], times)))


@statement(2)
def pad(s):
    x, axis = s.pick_axis()
    amounts = [s.choose(0, 1, 2, f"({s.integer()} % 3)") for _ in range(2)]
    paddings = spelled(with_dim([[0, 0]] * x.rank, axis, spelled(amounts)))
    text = f"tf.pad({x}, {paddings}, constant_values={s.choose(0.0, 1.5)})"
    s.let(text, with_dim(x.shape, axis, total(x.shape[axis], *amounts)))


@statement(2)
def matmul(s):
    x = s.pick(lambda v: v.rank > 1)
    y = s.pick(
        lambda v: v.rank > 1 and x.shape[-1] in v.shape[-2:] and broadcast(x.shape[:-2], v.shape[:-2]) is not None
    )
    flipped = y.shape[-1] == x.shape[-1]
    if not is_fixed(x.shape[-2]) and not is_fixed(y.shape[-1 - flipped]) and s.depth:
        raise NothingFits  # it would take too long
    text = s.choose(f"{y}, transpose_b=True", f"tf.linalg.matrix_transpose({y})") if flipped else y
    s.let(f"tf.matmul({x}, {text}) * 0.3", (*broadcast(x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1 - flipped]))


@statement(2)
def mask(s):
    x, axis = s.pick_axis()
    kept = f"tf.reduce_sum({x}, {list(with_dim(range(x.rank), axis))}) > 0.137" if x.rank > 1 else f"{x} > 0.137"
    s.let(f"tf.boolean_mask({x}, {kept}, axis={axis})", with_dim(x.shape, axis, None))


@statement(4)
def arithmetic(s):
    a, b, n = s.integer(), s.integer(), s.choose(1, 2, 3, -2)
    forms = f"{a} + {b}", f"{a} - {b}", f"{a} - {n}", f"{a} * {n}", f"{a} // {n}", f"{a} % {n}", f"({a} - {b}) // {n}"
    forms += (
        f"tf.minimum({a}, {b})",
        f"tf.maximum({a}, {n})",
        f"{a} * {b} // tf.maximum({b}, 1)",
        f"{a} % (tf.abs({b}) + 1)",
    )
    forms += f"tf.size({s.pick()}) % 7", f"tf.where({s.condition()}, {a}, {n})", f"tf.cast({s.condition()}, tf.int32)"
    forms += (f"tf.cast(tf.cast({a} * 50, tf.{s.choose('int8', 'uint8', 'int64')}) // 50, tf.int32)",)
    large = f"tf.size({s.pick()}) * 16_000_000"  # which wraps around for a few hundred elements
    forms += f"{large} // 16_000_000 % 7", f"tf.minimum(tf.maximum({large}, 0), 3)"
    forms += (f"tf.cast(tf.sqrt(tf.cast(({a} % 50 + 20) ** 2, tf.float32)), tf.int32) - 21",)
    wide = s.choose(a, f"tf.cast({a}, tf.int64)")
    forms += (f"tf.cast({wide} * {s.choose(48271, 1103515245)} % 7, tf.int32)",)
    s.let(f"tf.convert_to_tensor({s.choose(*forms)})", (), "int32")


@statement(2)
def from_integer(s):
    a, b = s.integer(), s.integer()
    match s.choose("cast", "range", "hot", "sequence"):
        case "cast":
            s.let(f"tf.sin(tf.cast({a}, tf.float32))", ())
        case "range":
            s.let(f"tf.cast(tf.range({a} % 3, 2 + {b} % 5, {s.choose(1, 2)}), tf.float32)", [None])
        case "hot":
            s.let(f"tf.one_hot({a}, 3)", [3])
        case "sequence":
            x, axis = s.pick_axis()
            s.let(f"tf.sequence_mask({a}, {x.shape[axis]}, tf.float32)", [x.shape[axis]])


@statement()
def largest(s):
    x = s.pick(lambda v: v.rank and is_filled(v.shape[-1]))
    if s.chance(0.5):
        count = s.random.randint(1, x.shape[-1])
        return s.let(f"tf.math.top_k({x}, {count}).values", (*x.shape[:-1], count))
    untied = f"{x} + {s.weights(x.shape[-1])}"
    return s.let(f"tf.argmax({untied}, -1, tf.int32)", x.shape[:-1], "int32")


@statement(2)
def variable(s):
    if not s.variables:
        raise NothingFits
    held = s.choose(*s.variables)
    match s.choose("read", "assign", "assign_add", "scatter"):
        case "scatter" if held.rank:
            row = s.conformed(held.shape[1:])
            s.lines.append(f"{held}.scatter_nd_update([[{s.integer()} % {held.shape[0]}]], [{row}])")
        case "assign" | "assign_add" as method:
            s.lines.append(f"{held}.{method}(tf.tanh({s.conformed(held.shape)}))")
    if s.chance(0.7):
        s.let(f"{held}.read_value()", held.shape)
