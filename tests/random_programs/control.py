"""Branches, loops and lists."""

from .scope import NothingFits, is_fixed, spelled, statement, static, with_dim
from .tensors import BOUNDED, is_filled

MAX_DEPTH = 2


def body_of(s):
    if s.depth >= MAX_DEPTH or (s.depth and s.chance(0.5)):
        raise NothingFits
    return s.inner()


def seen_outside(s, shape):
    known = {dim for value in s.visible() for dim in value.shape}
    return tuple(dim if is_fixed(dim) or dim in known else None for dim in shape)


def last_words(body):
    """Some float value of a body, such that what it computed is not all dead."""
    return body.conformed(body.unused()[-1].shape if body.unused() else body.pick().shape)


@statement(6)
def branch(s):
    bodies = [body_of(s), *(s.inner() for _ in range(s.choose(1, 1, 1, 2)))]
    for body in bodies:
        body.fill(s.choose(0, 1, 2, 3))
    shared, first = s.pick(), last_words(bodies[0])
    like = shared.shape if None in seen_outside(s, first.shape) else first.shape
    differ = s.chance(0.4)
    rest = [body.pick(lambda v: v.rank == first.rank) if differ else body.conformed(like) for body in bodies[1:]]
    results = [first if differ or like == first.shape else bodies[0].conformed(like), *rest]
    seconds = s.choose(None, None, [shared] * len(bodies), [body.conformed(shared.shape) for body in bodies])
    names = [s.define(b, [], f"[{results[i]}, {seconds[i] if seconds else b.integer()}]") for i, b in enumerate(bodies)]
    is_cond = len(names) == 2 and s.chance(0.85)
    call = f"cond({s.condition()}, {', '.join(names)})" if is_cond else f"switch_case({s.integer()}, {spelled(names)})"
    s.lines.append(f"{(a := s.name())}, {(b := s.name())} = tf.{call}")
    columns = zip(*(result.shape for result in results), strict=True)
    s.declare(a, seen_outside(s, [dims[0] if len(set(dims)) == 1 else None for dims in columns]))
    s.declare(b, shared.shape) if seconds else s.declare(b, (), "int32")


@statement(2)
def guarded(s):
    """What would fail but for the test before it."""
    x, axis = s.pick_axis(lambda dim: not is_fixed(dim))
    dim, shape, k = x.shape[axis], with_dim(x.shape, axis), s.integer()
    test, at = s.choose((f"{dim} > 0", -1), (f"{dim} > 2", 2), (f"{dim} > 0", f"{k} % {dim}"), (f"{dim} > abs({k})", k))
    taken = s.choose(f"{x}[{':, ' * axis}{at}]", f"tf.gather({x}, ({at}) % {dim}, axis={axis})")
    s.let(f"tf.cond({test}, lambda: tf.tanh({taken}), lambda: tf.ones({spelled(shape)}))", shape)


@statement(12)
def row(s):
    """This step's part of a tensor."""
    if not s.indices:
        raise NothingFits
    i, size = s.choose(*s.indices)
    x, axis = s.pick_axis(lambda dim: dim == size)
    at = s.choose(i, i, i, i, f"{size} - 1 - {i}", f"-1 - {i}", f"{i} - 1", f"{i} // 2", 0, -1, f"7 // {size} % {size}")
    front = f"{x}[{':, ' * axis}"
    match s.choose("index", "index", "index", "gather", "gather", "slice", "prefix"):
        case "index":
            s.let(f"{front}{at}]", with_dim(x.shape, axis))
        case "gather":
            s.let(f"tf.gather({x}, {s.choose(i, f'({at}) % {size}')}, axis={axis})", with_dim(x.shape, axis))
        case "slice":
            s.let(f"{front}{i}:{i} + 1]", with_dim(x.shape, axis, 1))
        case "prefix":
            s.let(f"{front}{s.choose(f':{i}', f'{i}:', f':{i} + 1')}]", with_dim(x.shape, axis, None))


@statement(4)
def cell(s):
    """A recurrent step: products with the state and with the input, and gates."""
    h = s.pick(lambda v: s.depth and v in s.own and v.rank == 2 and is_filled(v.shape[1]) and v.shape[1] < 9)
    x = s.pick(lambda v: v.rank == 2 and v.shape[0] == h.shape[0] and is_filled(v.shape[1]) and v.shape[1] < 9)
    units, gates = h.shape[1], s.choose(1, 2, 3, 4)
    joined = f"tf.concat({spelled(s.choose([x, h], [h, x]))}, 1) @ {s.weights(x.shape[1] + units, gates * units)}"
    apart = [f"{v} @ {s.weights(v.shape[1], gates * units)}" for v in s.choose([x, h], [h, x], [x, h, h])]
    z = s.use(f"{s.choose(joined, ' + '.join(apart))} + {s.weights(gates * units)}", (h.shape[0], gates * units))
    s.lines.append(f"{(parts := s.name())} = tf.split({z}, {gates}, 1)")
    opened = [s.choose("tf.sigmoid({})", *BOUNDED[:2]).format(f"{parts}[{gate}]") for gate in range(gates)]
    s.let(f"{' * '.join(opened[::2])} + {' * '.join([*opened[1::2], h.name, '0.5'])}", h.shape)


def counter(s, i, size):
    """The first value, the test and the next value of a counter, and from it an int32 index below `size`."""
    step, first = s.choose(1, 1, 2, 3), s.choose(0, 1, 2)
    return s.choose(
        *[("0", f"{i} < {size}", f"{i} + 1", i)] * 5,
        (f"{first}", f"{i} < {size}", f"{i} + {step}", i),
        (f"{first}", f"{size} - 1 >= {i}", f"{step} + {i}", i),
        ("0", f"{i} + {first} < {size}", f"{i} + {step}", f"({i} + {first})"),
        (f"{size} - 1", f"{i} >= {first}", f"{i} - {step}", i),
        (f"{size}", f"{i} > 0", f"{i} - {step}", f"({i} - 1)"),
        (f"-{size}", f"{i} < 0", f"{i} + 1", f"({i} + {size})"),
        ("1", f"{i} <= {size}", f"{i} * 2", f"({i} - 1)"),
        ("0", f"2 * {i} < {size}", f"{i} + 1", f"(2 * {i})"),
        ("0", f"{i} < {size} - {i}", f"{i} + 1", i),
        (f"tf.abs({s.integer()})", f"{i} < {size}", f"{i} + 1", i),
        ("0", f"tf.not_equal({i}, tf.maximum({size}, 0))", f"{i} + 1", i),
        ("tf.constant(0, tf.int64)", f"{i} < tf.cast({size}, tf.int64)", f"{i} + {step}", f"tf.cast({i}, tf.int32)"),
        ("0.0", f"{i} < tf.cast({size}, tf.float32)", f"{i} + 1.0", f"tf.cast({i}, tf.int32)"),
    )


class Loop:
    """A `tf.while_loop` in the making. Each `carry` method starts a value, and yields once before it ends it."""

    def __init__(self, s):
        self.s, self.body, self.slots, self.after = s, body_of(s), [], []
        x, axis = s.pick_axis()
        counts = [s.choose(0, 1, 2, 5, 13, 37), f"({s.integer()} % 9)", s.integer() if not s.depth else 3]
        self.size = s.choose(x.shape[axis], x.shape[axis], s.choose(*counts))
        i = s.name("i")
        first, self.test, following, index = counter(s, i, self.size)
        if s.chance(0.1) and first in ("0", "1", "2"):
            endless = s.choose(f"2**31 - 1 - tf.abs({s.integer()}) // 9", "2**31 - 1")
            self.test = f"tf.logical_and({self.test}, {i} {s.choose('<', '<=')} {endless})"
        self.index = self.body.use(index, (), "int32")
        self.body.indices.append((self.index.name, self.size))
        self.slots.append((i, f"tf.convert_to_tensor({first})", following, []))

    def add(self, name, first, following, shape, dtype="float32"):
        self.body.lines.append(f"{following}.set_shape({static(shape)})")
        self.slots.append((name, first, following, static(shape)))
        self.after.append(lambda: self.s.declare(name, shape, dtype))

    def carry_state(self):
        s, body, name = self.s, self.body, self.s.name()
        shape = s.choose(s.pick().shape, *(v.shape for v in body.own if seen_outside(s, v.shape) == v.shape))
        first = s.use(f"tf.zeros({spelled(shape)})", shape) if s.chance(0.3) else s.conformed(shape)
        state = body.declare(name, shape)
        if s.chance(0.15):
            self.test = f"tf.logical_and({self.test}, tf.reduce_sum({state}) < 1.137)"
        yield
        following = s.choose("tf.tanh({})", "tf.tanh({}) * 0.5 + {} * 0.5", "tf.tanh({}) + {}", "{1}")
        last = body.pick(lambda v: v.shape == shape) if following == "{1}" else state
        self.add(name, first, body.use(following.format(body.conformed(shape), last), shape), shape)

    def carry_number(self):
        s, body = self.s, self.body
        first, number = s.choose("tf.constant(0)", s.integer()), body.declare(s.name(), (), "int32")
        yield
        step = s.choose("+ 1", "- 2", f"+ {s.integer()} % 4", f"+ {body.integer()} % 3", f"* 0 + {body.integer()} % 50")
        self.add(number.name, f"tf.convert_to_tensor({first})", body.use(f"{number} {step}", (), "int32"), (), "int32")

    def carry_changing(self):
        """A value whose size changes from step to step."""
        s, body = self.s, self.body
        first, axis = s.pick_axis()
        shape = with_dim(first.shape, axis, None)
        x, front = body.declare(s.name(), shape), ":, " * axis
        yield
        other = body.pick(lambda v: v.rank == x.rank and with_dim(v.shape, axis) == with_dim(x.shape, axis))
        grown = f"tf.concat([{x}, tf.tanh({other}[{front}:1])], {axis})"
        following = s.choose(grown, grown, f"{x}[{front}1:]", f"{x}[{front}::2]", f"tf.tanh({other}[{front}:5])")
        self.add(x.name, first, body.use(following, shape), shape)

    def carry_list(self):
        s, body, name = self.s, self.body, self.s.name("a")
        yield
        written, size, i = last_words(body), f"tf.maximum({self.size}, 0)", self.index
        shape = seen_outside(s, written.shape)
        if written.rank > 3:
            return
        if None in shape:
            # It starts with one element, or else it might have none to tell its shape.
            flat, options = f"tf.reshape({written}, [-1])", "dynamic_size=True, infer_shape=False"
            first = f"tf.TensorArray(tf.float32, 0, {options}).write(0, [1.0])"
            self.slots.append((name, first, f"{name}.write({name}.size(), {flat})", None))
            self.after.append(lambda: s.let(f"tf.reshape({name}.concat(), [-1])", [None]))
            return
        options = f"clear_after_read=False, element_shape={static(shape)}"
        if s.chance(0.25):
            first, at = f"tf.TensorArray(tf.float32, 0, True, {options})", f"{name}.size()"
        else:
            spare = s.choose(0, 0, 0, 2)
            first = f"tf.TensorArray(tf.float32, {size} + {spare}, {options})"
            at = s.choose(i, i, i, f"{size} - 1 - {i}", f"{i} + {spare}")
        following = f"{name}.write({at}, {written})"
        if s.chance(0.15):
            following = f"tf.cond({body.condition()}, lambda: {following}, lambda: {name})"
        self.slots.append((name, first, following, None))
        stacked = f"tf.reshape({name}.stack(), {spelled([f'{name}.size()', *shape])})"
        if s.chance(0.2):
            self.after.append(lambda: s.let(s.choose(f"{name}.read({name}.size() - 1)", f"{stacked}[-1]"), shape))
        else:
            self.after.append(lambda: s.let(stacked, (None, *shape)))

    def write(self):
        s, body = self.s, self.body
        body.fill(s.choose(0, 1, 1, 2), row, row)
        kinds = [self.carry_state] * 4 + [self.carry_list] * 3 + [self.carry_number, self.carry_changing]
        carried = [s.choose(*kinds)() for _ in range(s.choose(1, 2, 2, 3))]
        for each in carried:
            next(each)
        body.fill(s.choose(1, 2, 3, 4), *s.choose([], [], [cell]))
        for each in carried:
            next(each, None)
        names, firsts, followings, shapes = zip(*self.slots, strict=True)
        step = s.define(body, names, spelled(followings))
        invariants = spelled(f"tf.TensorShape({shape})" for shape in shapes)
        limit = s.choose(None, None, None, None, None, 3, f"tf.abs({s.integer()})")
        test = f"lambda {', '.join(names)}: {self.test}"
        call = f"tf.while_loop({test}, {step}, {spelled(firsts)}, {invariants}, maximum_iterations={limit})"
        s.lines.append(f"{spelled(names)} = {call}")
        if s.chance(0.3):
            s.let(f"tf.cast({names[0]}, tf.int32)", (), "int32")
        for finish in self.after:
            finish()


@statement(9)
def loop(s):
    Loop(s).write()


@statement(5)
def over_rows(s):
    """`tf.map_fn`, `tf.scan` and the folds."""
    body, rows = body_of(s), s.pick(lambda v: v.rank and v.shape[0] != 0)
    each = body.declare(s.name(), rows.shape[1:])
    kind = s.choose("map_fn", "map_fn", "scan", "scan", "foldl", "foldr")
    first = None if kind == "map_fn" else s.conformed(s.choose(each.shape, each.shape, s.pick().shape))
    state = [body.declare(s.name(), first.shape)] if first else []
    body.fill(s.choose(1, 2, 3, 4), *s.choose([], [cell]))
    result = body.use(f"tf.tanh({body.conformed(first.shape)})", first.shape) if first else last_words(body)
    if None in seen_outside(s, result.shape) or result.rank > 3:
        raise NothingFits
    body.lines.append(f"{result}.set_shape({static(result.shape)})")
    options = f", {first}" + f", reverse={s.chance(0.3)}" * (kind == "scan") if first else ""
    call = f"tf.{kind}({s.define(body, [*state, each], result)}, {rows}{options})"
    shape = result.shape if "fold" in kind else (rows.shape[0], *result.shape)
    s.let(call if is_fixed(*result.shape) else f"tf.reshape({call}, {spelled(shape)})", shape)


@statement()
def list_of_rows(s):
    x = s.pick(lambda v: v.rank and is_filled(v.shape[0]))
    count, element = x.shape[0], s.conformed(x.shape[1:])
    rows = f"tf.TensorArray(tf.float32, {count}, True, False).unstack({x}).write({count}, {element})"
    at = f"{s.integer()} % {count + 1}"
    endings = [("stack()", [count + 1]), (f"read({at})", []), (f"gather([{at}, 0])", [2])]
    ending, front = s.choose(*endings)
    s.let(f"{rows}.{ending}", (*front, *element.shape))
