"""Statements that LiteRT's fusions look for, and their near misses."""

from .scope import broadcast, is_fixed, statement
from .tensors import is_filled

CLAMPS = (
    "tf.nn.relu({})", "tf.nn.relu6({})", "tf.maximum({}, 0.0)", "tf.minimum({}, 6.0)", "tf.minimum({}, 0.0)",
    "tf.clip_by_value({}, -1.0, 1.0)", "tf.clip_by_value({}, 0.0, 6.0)", "tf.clip_by_value({}, 0.0, 1.0)",
    "tf.maximum(-1.0, {})", "tf.minimum({}, 1.0)", "tf.nn.leaky_relu({}, 0.3)",
)  # fmt: skip
# In a near miss, one of the things in <> is another.
SPELLED_OUT = (
    "<0.5> * <x> * (<1.0> + tf.math.erf(<x> / <1.4142135>))",
    "<x> * <0.5> * tf.math.erfc(-<x> * <0.70710678>)",
    "<0.5> * <x> * (<1.0> + tf.tanh(<0.79788456> * (<x> + <0.044715> * tf.pow(<x>, 3.0))))",
    "<x> * tf.nn.relu6(<x> + <3.0>) / <6.0>",
    "tf.nn.relu6(<x> + <3.0>) * <0.16666667> * <x>",
    "tf.nn.relu(<x>) - <slopes> * tf.nn.relu(-<x>)",
    "tf.nn.relu(<x>) + <slopes> * tf.nn.relu(-<x>)",
    "tf.pow(tf.tanh(<x>), <2.0>)",
)


def constant_for(s, x):
    """Mostly a number for each channel, or else for each position of some other axes."""
    shape = [dim if is_fixed(dim) and s.chance(0.3) else 1 for dim in x.shape[s.random.randint(0, x.rank) :]]
    channels = [dim for dim in x.shape[-1:] if is_fixed(dim)]
    shape = tuple(s.choose([], channels, channels, channels, shape, [*[1] * x.rank, *channels][-5:]))
    return s.weights(*shape), broadcast(x.shape, shape)


def tail(s, x):
    """Biases, scales and activations. What is in between may get a second user later."""
    for _ in range(s.choose(0, 1, 2, 3, 4)):
        if s.chance(0.9):
            s.used.add(x)
        constant, shape = constant_for(s, x)
        forms = "{} + {}", "{} + {}", "{1} + {0}", "{} - {}", "{1} - {0}", "{} * {}", "{} / (abs({}) + 0.5)"
        match s.choose("constant", "constant", "constant", "clamp", "clamp", "move"):
            case "constant":
                x = s.let(s.choose(*forms).format(x, constant), shape)
            case "move" if x.rank > 1:
                swapped = (*x.shape[:-2], *x.shape[:-3:-1])
                moves = [f"tf.linalg.matrix_transpose({x})", f"tf.reshape({x}, [{', '.join(map(str, swapped))}])"]
                x = s.let(s.choose(*moves), swapped)
            case _:
                x = s.let(s.choose(*CLAMPS).format(x) if s.chance(0.7) else f"{x} * 4.0", x.shape)


@statement(7)
def dense(s):
    x = s.pick(lambda v: v.rank and is_filled(v.shape[-1]) and v.shape[-1] < 50)
    width, units = x.shape[-1], s.choose(1, 2, 3, 4, x.shape[-1])
    forms = [f"tf.tensordot({x}, {s.weights(width, units)}, 1)", f"tf.linalg.matvec({s.weights(units, width)}, {x})"]
    if x.rank > 1:
        forms += [
            f"{x} @ {s.weights(width, units)}",
            f"tf.matmul({x}, {s.weights(units, width)}, transpose_b=True)",
        ] * 2
    tail(s, s.let(s.choose(*forms), (*x.shape[:-1], units)))


@statement(2)
def clamped(s):
    tail(s, s.pick())


@statement(2)
def activation(s):
    x = s.pick()
    slopes, shape = constant_for(s, x)
    pieces = s.choose(*SPELLED_OUT).replace(">", "<").split("<")
    missed = s.choose(None, s.random.randrange(1, len(pieces), 2))
    shape = shape if "slopes" in pieces else x.shape
    for position in range(1, len(pieces), 2):
        piece = {"x": x.name, "slopes": slopes}.get(pieces[position], pieces[position])
        pieces[position] = f"({piece} {s.choose('* 2.0', '+ 1.0', '* -1.0')})" if position == missed else piece
    s.let("".join(pieces), shape)


@statement(4)
def convolution(s):
    x = s.pick(lambda v: v.rank in (3, 4) and is_filled(v.shape[-1]) and v.shape[-1] < 20)
    space, channels = x.rank - 2, x.shape[-1]
    window, units = [s.choose(1, 2, 3) for _ in range(space)], s.choose(1, 2, 3)
    stride, rate = s.choose((1, 1), (1, 1), (2, 1), (1, 2))
    padding, image = s.choose("SAME", "VALID"), x.name
    if padding == "VALID" or s.chance(0.2):
        spans = [(size - 1) * rate + s.choose(0, 0, 0, 1) for size in window]
        amounts = [s.choose([n // 2, n - n // 2], [n // 2, n - n // 2], [n - n // 2, n // 2], [n, 0]) for n in spans]
        image = f"tf.pad({x}, {[[0, 0], *amounts, [0, 0]]}, constant_values={s.choose(0.0, 0.0, 0.0, 1.0)})"
    kernel = s.weights(*window, channels, units)
    match s.choose("plain", "plain", "blocked", "depthwise", "pool"):
        case "depthwise" if space == 2:
            strides = [1, stride, stride, 1]
            text = f"tf.nn.depthwise_conv2d({image}, {kernel}, {strides}, '{padding}', None, {[rate] * 2})"
            units *= channels
        case "pool":
            text, units = (
                f"tf.nn.{s.choose('max', 'avg')}_pool{space}d({image}, {window}, {stride}, '{padding}')",
                channels,
            )
        case "blocked":
            text = f"tf.compat.v1.nn.convolution({image}, {kernel}, '{padding}', dilation_rate={[2] * space})"
        case _:
            text = f"tf.nn.conv{space}d({image}, {kernel}, {stride}, '{padding}', dilations={rate})"
    tail(s, s.let(text, (x.shape[0], *[None] * space, units)))
