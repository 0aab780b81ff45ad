"""A decoder that is written in JAX gets the same rewrites as one from TensorFlow."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import atoll
from atoll.passes.narrowing import pages
from atoll.targets.tflite import screening
from tests.support.oracles import normal

TOKENS, HEADS, WIDTH, LENGTH = 1100, 4, 16, 40
TABLE, PLACES = jnp.asarray(normal(TOKENS, HEADS * WIDTH)), jnp.asarray(normal(LENGTH, HEADS * WIDTH, seed=1))


def generate(group, token, bias):
    def step(state):
        i, token, tokens, keys, values = state
        x = (TABLE[token] / 4 + PLACES[i]).reshape(1, 1, HEADS, WIDTH)
        row = x[:, :, ::group]
        keys, values = (jax.lax.dynamic_update_slice(*pair, (0, i, 0, 0)) for pair in ((keys, row / 3), (values, -row)))
        scores = jnp.where(jnp.arange(LENGTH) <= i, jnp.einsum("bqhd,bkhd->bhqk", x, keys.repeat(group, 2)), -1e30)
        x = x + jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), values.repeat(group, 2)) / 2
        token = jnp.argmax(x.reshape(1, -1) @ TABLE.T + bias, -1)
        return i + 1, token, tokens.at[i].set(token[0]), keys, values

    cache = jnp.zeros((1, LENGTH, HEADS // group, WIDTH))
    first = 0, token, jnp.zeros(LENGTH, jnp.int32), cache, cache
    return jax.lax.while_loop(lambda state: (state[0] < LENGTH) & (state[1][0] != 1), step, first)[2]


@pytest.mark.parametrize(("group", "spoilt"), [(1, []), (2, []), (1, [700])])
def test_its_head_is_screened_and_its_caches_are_paged(tmp_path, monkeypatch, group, spoilt):
    """JAX's argmax gives the first NaN."""
    monkeypatch.setattr(screening, "MIN_BYTES", 0)
    monkeypatch.setattr(pages, "MIN_ELEMENTS", 0)
    inputs = [np.int32([5]), normal(TOKENS, seed=2).copy()]
    inputs[1][spoilt] = np.nan
    result = atoll.convert(
        jax.export.export(jax.jit(functools.partial(generate, group)))(*inputs), tmp_path / "decoder.tflite"
    )
    assert (result.ops["tfl.topk_v2"], result.ops["tfl.while"]) == (1, 2)
    feeds = dict(zip(result.signatures["serving_default"].inputs, inputs, strict=True))
    (tokens,) = atoll.load(result.path).run(feeds).values()
    np.testing.assert_array_equal(tokens, generate(group, *inputs))
