"""Lookup tables give TensorFlow's answers, or are refused."""

import numpy as np
import pytest
import tensorflow as tf

from atoll import Refusal, convert
from atoll.dialects import resources
from tests.support.oracles import assert_converts, compiled, normal, save

IDS, WORDS = tf.TensorSpec([None, 2], tf.int64), tf.TensorSpec([None], tf.string)
SENTENCES = [{"words": np.array(words, object)} for words in ([b"sea", b"?", b"reef"], [b"", b"sand"])]


def static(keys, values, default):
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


@pytest.mark.parametrize("count", [1, 2, 7, 100_000])
def test_number_keys_become_a_short_search(tmp_path, count):
    rng = np.random.default_rng(count)
    keys = rng.permutation(np.unique(rng.integers(-(2**62), 2**62, count)))
    table = static(keys, normal(count), -1.0)
    path = save(tmp_path / "m", lambda ids: {"y": table.lookup(ids), "size": table.size()}, table, ids=IDS)
    wanted = np.concatenate(
        [keys[:50], keys[:50] + 1, [keys.min(), keys.max(), keys.min() - 1, -(2**63), 2**63 - 1, 0]]
    )
    assert_converts(path, [{"ids": wanted.reshape(-1, 2)}])
    ops = [op.name for op in compiled(path).walk() if op.name != "tf.Const"]
    assert len(ops) < 20 + 4 * count.bit_length() and not set(ops) & set(resources.TABLES)


def test_restored_mutable_tables(tmp_path):
    experimental = tf.lookup.experimental
    vectors, empty = (
        experimental.MutableHashTable(tf.int64, tf.float32, [9.0, 8.0]),
        experimental.MutableHashTable(tf.int64, tf.int64, 4),
    )
    dense = experimental.DenseHashTable(tf.int64, tf.float32, -1.0, empty_key=-7, deleted_key=-8)
    vectors.insert(np.int64([5, 0, 3]), normal(3, 2))
    dense.insert(np.int64([5, 0, 3]), normal(3))
    dense.remove(np.int64([3]))

    def serve(ids):
        given = empty.lookup(ids, ids * 2)
        return {"vectors": vectors.lookup(ids), "dense": dense.lookup(ids[:, 0]), "size": dense.size(), "given": given}

    assert_converts(save(tmp_path / "m", serve, vectors, dense, empty, ids=IDS), [{"ids": np.int64([[0, 1], [3, 5]])}])


def test_string_keys_and_values_in_a_loop(tmp_path):
    words = ["sea", "reef", "sand"]
    numbers, weights = static(words, np.int64([4, 2, 9]), -1), static(words, normal(3), 0.5)
    names = static(np.int64([9, 4]), ["nine", "four"], "none")

    def serve(words):
        total = 0.0
        for _ in tf.range(tf.size(words)):
            total += tf.reduce_sum(weights.lookup(words))
        return {"numbers": numbers.lookup(words), "names": names.lookup(numbers.lookup(words)), "total": total}

    assert_converts(save(tmp_path / "m", serve, numbers, weights, names, words=WORDS), SENTENCES)


def test_a_string_table_beside_a_variable(tmp_path):
    table, total = static(["sea", "sand"], np.int64([4, 2]), -1), tf.Variable(np.int64(10))
    path = save(tmp_path / "m", lambda words: {"y": total.assign_add(table[words][0])}, table, total, words=WORDS)
    assert_converts(path, SENTENCES)


def test_vocabulary_files(tmp_path):
    (tmp_path / "lines.txt").write_bytes(b"reef\r\nsea\r\nsand")
    (tmp_path / "columns.txt").write_text("2.5,sea\n-1,sand\n")
    index = tf.lookup.TextFileIndex
    files = [
        (tmp_path / "lines.txt", tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER),
        (tmp_path / "columns.txt", tf.string, 1, tf.float32, 0),
    ]
    lines, columns = (
        tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(str(file), *how, delimiter=",", value_index_offset=2), 0
        )
        for file, *how in files
    )
    path = save(tmp_path / "m", lambda words: {"a": lines[words], "b": columns[words]}, lines, columns, words=WORDS)
    assert_converts(path, SENTENCES)


def test_a_file_that_is_no_asset_is_not_read(tmp_path):
    (tmp_path / "private.txt").write_text("sea\n")
    table = static(["sea"], np.int64([0]), -1)
    table._initializer.initialize = lambda table: tf.raw_ops.InitializeTableFromTextFileV2(
        table_handle=table.resource_handle, filename=str(tmp_path / "private.txt"), key_index=-2, value_index=-1
    )
    with pytest.raises(Refusal, match="not among the model's assets"):
        convert(save(tmp_path / "m", lambda words: {"y": table[words]}, table, words=WORDS), tmp_path / "m.tflite")


def test_keras_lookup_layers(tmp_path):
    import keras

    numbers = keras.layers.IntegerLookup(vocabulary=[12, 36, 1138], output_mode="multi_hot")
    words = keras.layers.StringLookup(vocabulary=["sea", "sand"])
    tables = numbers.lookup_table, words.lookup_table
    path = save(tmp_path / "m", lambda ids, x: {"a": numbers(ids), "b": words(x)}, *tables, ids=IDS, x=WORDS)
    assert_converts(path, [{"ids": np.int64([[12, 5], [1138, 36]]), "x": SENTENCES[0]["words"]}])


def test_a_written_table_is_refused(tmp_path):
    counts = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)

    def serve(ids):
        counts.insert(ids, counts.lookup(ids) + 1)
        return {"y": counts.lookup(ids)}

    with pytest.raises(Refusal, match="changes this table as it runs"):
        convert(save(tmp_path / "m", serve, counts, ids=IDS), tmp_path / "m.tflite")
