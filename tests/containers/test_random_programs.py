"""Random sequences of list ops give TensorFlow's answers, whichever of their sizes and indices are known."""

import random

import numpy as np
import pytest
import tensorflow as tf

from tests.support.oracles import assert_converts, normal

ops = tf.raw_ops
FLOAT = {"element_dtype": tf.float32}
ROWS = {"a": 2, "b": 2, "c": 3, "d": 1}


class Program:
    """Applies drawn ops to one list. Elements are matrices of two columns."""

    def __init__(self, seed, zero, items):
        self.seed, self.zero = seed, zero  # `zero` makes a number unknown until run time
        self.items = items[: 2 if seed % 2 else 4]
        self.declared = [-1, [-1, 2], [-1, -1]][seed % 3]
        self.outputs = []
        self.draw = random.Random(seed)
        self.list = self.draw.choice([self.empty, self.reserved, self.unstacked])()

    def step(self, number):
        self.draw = random.Random(f"{self.seed} {number}")
        change = self.draw.choice([self.push, self.push, self.pop, self.set, self.set, self.resize, self.double])
        if self.draw.random() < 0.4:
            self.outputs.append(self.draw.choice([self.get, self.gather, self.stack, self.concat, self.length])())
        elif self.draw.random() < 0.3 and change != self.pop:
            self.list = tf.cond(tf.equal(self.zero, self.draw.randrange(2)), change, lambda: self.list)
        else:
            self.list = change()

    def number(self, limit):
        return self.draw.randrange(limit) + self.draw.choice([0, self.zero])

    def item(self):
        return self.draw.choice(self.items) * self.draw.random()

    def empty(self):
        limit = self.draw.choice([-1, 9])
        blank = ops.EmptyTensorList(element_shape=self.declared, max_num_elements=limit, **FLOAT)
        return ops.TensorListPushBack(input_handle=blank, tensor=self.item())

    def reserved(self):
        blank = ops.TensorListReserve(element_shape=self.declared, num_elements=self.number(3) + 1, **FLOAT)
        return ops.TensorListSetItem(input_handle=blank, index=0, item=self.item())

    def unstacked(self):
        return ops.TensorListFromTensor(tensor=tf.stack([self.item()] * 2), element_shape=self.declared)

    def push(self):
        return ops.TensorListPushBack(input_handle=self.list, tensor=self.item())

    def pop(self):
        rest, last = ops.TensorListPopBack(input_handle=self.list, element_shape=-1, **FLOAT)
        self.outputs.append(last)
        return rest

    def set(self):
        index, item, resize = self.number(4), self.item(), self.draw.random() < 0.3
        return ops.TensorListSetItem(
            input_handle=self.list, index=index, item=item, resize_if_index_out_of_bounds=resize
        )

    def resize(self):
        return ops.TensorListResize(input_handle=self.list, size=self.number(4) + 1)

    def double(self):
        return tf.add_n([self.list, ops.ZerosLike(x=self.list), self.list])

    def get(self):
        return ops.TensorListGetItem(input_handle=self.list, index=self.number(3), element_shape=-1, **FLOAT)

    def gather(self):
        indices = [self.number(3), self.number(2)]
        return ops.TensorListGather(input_handle=self.list, indices=indices, element_shape=-1, **FLOAT)

    def stack(self):
        return ops.TensorListStack(input_handle=self.list, element_shape=-1, **FLOAT)

    def concat(self):
        leading = tf.zeros([0], tf.int64)
        return ops.TensorListConcatV2(input_handle=self.list, element_shape=-1, leading_dims=leading, **FLOAT).tensor

    def length(self):
        return ops.TensorListLength(input_handle=self.list)


def run(seed, steps, zero, items):
    program = Program(seed, zero, items)
    for step in steps:
        program.step(step)
    return [*program.outputs, program.length()]


def valid_steps(seed, zero, items):
    """The steps that TensorFlow can take, when it has taken the valid ones before."""
    program, steps = Program(seed, zero, items), []
    for step in range(14):
        try:
            program.step(step)
            steps.append(step)
        except tf.errors.InvalidArgumentError:
            pass
    return steps


@pytest.mark.parametrize("seed", [*range(16), 32, 54, 58, 72, 80])
def test_random_program(seed, tmp_path):
    call = {"zero": np.int32(0)} | {name: normal(rows, 2, seed=ord(name)) for name, rows in ROWS.items()}
    zero, *items = map(tf.constant, call.values())
    steps = valid_steps(seed, zero, items)
    answers = {f"y{index}": y.numpy() for index, y in enumerate(run(seed, steps, zero, items))}
    with tf.Graph().as_default() as graph:
        zero = tf.compat.v1.placeholder(tf.int32, [], "zero")
        shapes = {name: [None if seed % 5 < 2 else rows, 2] for name, rows in ROWS.items()}
        items = [tf.compat.v1.placeholder(tf.float32, shape, name) for name, shape in shapes.items()]
        for name, y in zip(answers, run(seed, steps, zero, items), strict=True):
            tf.identity(y, name)
    (path := tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert_converts(path, [call], [answers], {"inputs": list(call), "outputs": list(answers)})
