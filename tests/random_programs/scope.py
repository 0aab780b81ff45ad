"""Writes the Python source of a TensorFlow program, and tracks what its values are so that it stays valid."""

from random import Random
from typing import NamedTuple

STATEMENTS = []  # each as often as its weight says


def statement(weight=1):
    """Registers a function of a `Scope` that writes some lines, or raises `NothingFits`."""
    return lambda write: STATEMENTS.extend([write] * weight) or write


class NothingFits(Exception):
    pass


class Value(NamedTuple):
    """A dimension is a number, or the expression that gives it. Equal expressions are equal sizes."""

    name: str
    dtype: str
    shape: tuple

    def __str__(self):
        return self.name

    @property
    def rank(self):
        return len(self.shape)


def is_fixed(*dims):
    return all(isinstance(dim, int) for dim in dims)


def spelled(items):
    return f"[{', '.join(map(str, items))}]"


def static(shape):
    return [dim if is_fixed(dim) else None for dim in shape]


def with_dim(shape, axis, *dims):
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def broadcast(a, b):
    """None where the two may not fit."""
    pairs = list(zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b, strict=True))
    return tuple(n if m == 1 else m for m, n in pairs) if all(m == n or 1 in (m, n) for m, n in pairs) else None


def _narrowed(x, shape):
    """Floats that broadcast to `shape`. A mean keeps loops from magnifying rounding errors."""
    text = x.name if x.dtype == "float32" else f"tf.sin(tf.cast({x}, tf.float32))"
    axes = list(range(next(n for n in range(x.rank + 1) if broadcast(x.shape[n:], shape) == shape)))
    if not axes or (is_fixed(*x.shape) and 0 not in x.shape):
        return f"tf.reduce_mean({text}, {axes})" if axes else text
    return f"tf.reduce_sum({text}, {axes}) / tf.cast(tf.size({x}) + 1, tf.float32)"


class Scope:
    """The body of a function. Each statement has its own random numbers, so that dropping one changes few others."""

    def __init__(self, seed, keeps, outer=None):
        self.random, self.keeps, self.outer = Random(seed), keeps, outer
        self.depth = outer.depth + 1 if outer else 0
        self.lines, self.own = [], []
        self.used = outer.used if outer else set()
        self.variables = outer.variables if outer else []
        self.indices = list(outer.indices) if outer else []  # of the loops around: an index, and the size it is below

    def choose(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, stem="v"):
        return stem + "".join(self.random.choices("abcdefghjkmnpqrstuvwxyz", k=4))

    def visible(self):
        return [*(self.outer.visible() if self.outer else []), *self.own]

    def unused(self):
        return [value for value in self.own if value not in self.used]

    def pick(self, fits=lambda value: True, dtype="float32"):
        """Values of this scope that nothing uses yet are likeliest."""
        salt, fresh = self.random.random(), self.unused()

        def appeal(value):
            return Random(f"{salt}{value}").random() * (3 if value in fresh else 1.5 if value in self.own else 1)

        if not (found := [v for v in self.visible() if dtype in (None, v.dtype) and fits(v)]):
            raise NothingFits
        self.used.add(best := max(found, key=appeal))
        return best

    def pick_axis(self, fits=lambda dim: True, dtype="float32", most_rank=5):
        x = self.pick(lambda v: v.rank <= most_rank and any(map(fits, v.shape)), dtype)
        return x, self.choose(*(axis for axis, dim in enumerate(x.shape) if fits(dim)))

    def declare(self, name, shape, dtype="float32"):
        """None in `shape` is a size that only the value itself tells."""
        dims = (f"tf.shape({name})[{axis}]" if dim is None else dim for axis, dim in enumerate(shape))
        self.own.append(Value(name, dtype, tuple(dims)))
        return self.own[-1]

    def let(self, expression, shape, dtype="float32"):
        self.lines.append(f"{(name := self.name())} = {expression}")
        return self.declare(name, shape, dtype)

    def use(self, expression, shape, dtype="float32"):
        self.used.add(value := self.let(expression, shape, dtype))
        return value

    def weights(self, *shape):
        return f"w({', '.join(map(str, [self.random.randrange(100), *shape]))})"

    def integer(self):
        """A small int32 scalar, which may be negative."""
        dims = [dim for value in self.visible() for dim in value.shape if not is_fixed(dim)]
        if dims and self.chance(0.35):
            return self.choose(*dims)
        return self.pick(lambda v: not v.rank, "int32").name

    def condition(self):
        match self.choose("given", "integer", "integer", "float"):
            case "given":
                return self.pick(lambda v: not v.rank, "bool").name
            case "integer":
                order = self.choose("less", "greater", "equal", "not_equal", "less_equal", "greater_equal")
                return f"tf.{order}({self.integer()}, {self.choose(0, 1, 2, 3, self.integer())})"
        return f"(tf.reduce_sum({self.pick()}) > 0.137)"

    def conformed(self, shape):
        """A float value of this shape. In a body it is made of all that is left unused, so that little is dead."""
        parts = (self.depth and self.unused()) or [self.pick()]
        self.used.update(parts)
        text = " + ".join(_narrowed(part, shape) for part in parts)
        if all(part.shape != shape for part in parts):
            others = [v for v in self.visible() if (v.dtype, v.shape) == ("float32", shape)]
            text = f"{text} + 0.5 * {others[-1]}" if others else f"{text} + tf.zeros({spelled(shape)})"
        return self.use(text, shape)

    def inner(self):
        return Scope(self.random.random(), self.keeps, self)

    def fill(self, count, *statements):
        """Writes `count` statements, of which the first are the given ones."""
        seeds = [self.random.random() for _ in range(count + 1)]
        for number, seed in enumerate(seeds[:-1]):
            if self.keeps():
                self.random = Random(seed)
                self._attempt([*statements[number : number + 1], *self.random.choices(STATEMENTS, k=20)])
        self.random = Random(seeds[-1])

    def _attempt(self, statements):
        for write in statements:
            lines, own, used = len(self.lines), len(self.own), set(self.used)
            try:
                return write(self)
            except NothingFits:
                del self.lines[lines:], self.own[own:]
                self.used &= used
        return None

    def define(self, body, parameters, results):
        """Writes `body` as a local function, and gives its name."""
        self.lines.append(f"def {(name := self.name('f'))}({', '.join(map(str, parameters))}):")
        self.lines += [f"    {line}" for line in (*body.lines, f"return {results}")]
        return name
