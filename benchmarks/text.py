"""The time to parse and to print MLIR text, for each op of a 50,000-op file: `python -m benchmarks.text`."""

import gc
import random
import time

import atoll.dialects.syntax  # noqa: F401
from atoll.ir.text import parse, to_text

OPS, FUNCTIONS, REPEATS = 50_000, 50, 5


def layer(rng, x, width):
    """The nodes of a dense layer, each as its name and its text, with `%` for the result of the one before."""
    out = rng.randrange(8, 512)
    given, made, kernel = f"tensor<?x{width}xf32>", f"tensor<?x{out}xf32>", f"tensor<{width}x{out}xf32>"
    scale = f'"tf.Const"() <{{value = dense<{rng.random():.6e}> : {kernel}}}> {{device = ""}} : () -> {kernel}'
    product = f'"tf.MatMul"({x}, %) <{{transpose_a = false, transpose_b = false}}> {{device = ""}}'
    return out, [
        ("kernel", scale),
        ("MatMul", f"{product} : ({given}, {kernel}) -> {made}"),
        ("Tanh", f'"tf.Tanh"(%) {{device = ""}} : ({made}) -> {made}'),
        ("add", f'"tf.AddV2"(%, %) {{device = ""}} : ({made}, {made}) -> {made}'),
    ]


def function(rng, name, nodes, in_graph):
    """A chain of layers with varied shapes, constants and locations."""
    lines, last, width = [], "%x", 8
    while len(lines) < nodes:
        width, parts = layer(rng, last, width)
        for part, text in parts:
            text, last = text.replace("%,", f"{last},").replace("%)", f"{last})"), f"%v{len(lines)}"
            results = f"{last}, %c{len(lines)} = tf_executor.island wraps" if in_graph else f"{last} ="
            lines.append(f'    {results} {text} loc("dense_{len(lines)}/{part}@{name}")')
    type = f"tensor<?x{width}xf32>"
    if in_graph:
        lines, last = ["  %g = tf_executor.graph {", *lines, f"    tf_executor.fetch {last} : {type}", "  }"], "%g"
    return "\n".join([f"func.func @{name}(%x: tensor<?x8xf32>) -> {type} {{", *lines, f"  return {last} : {type}", "}"])


def least_time(run):
    times = []
    for _ in range(REPEATS):
        gc.collect()
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


def measure(in_graph):
    """In a graph each node is three ops: an island, the op in it, and its yield."""
    rng, nodes = random.Random(0), OPS // FUNCTIONS // (3 if in_graph else 1)
    text = "\n".join(function(rng, f"f{index}", nodes, in_graph) for index in range(FUNCTIONS))
    module = parse(text)
    count = sum(1 for _ in module.walk())
    seconds = least_time(lambda: parse(text)), least_time(lambda: to_text(module, debug_info=True))
    return count, len(text) / 1e6, *(1e6 * each / count for each in seconds)


def main():
    gc.disable()  # as the command does
    print("| File | Ops | MB | Parse, µs an op | Print, µs an op |\n| --- | --- | --- | --- | --- |")
    for name, in_graph in (("`tf` ops in functions", False), ("`tf_executor` graphs", True)):
        print("| {} | {:,} | {:.1f} | {:.1f} | {:.1f} |".format(name, *measure(in_graph)))


if __name__ == "__main__":
    main()
