"""TensorFlow 1 graphs, with a session as their oracle."""

from contextlib import contextmanager


@contextmanager
def graph_mode(v2_control_flow=False):
    """Gives `tf.compat.v1`, which builds into a new graph."""
    import tensorflow.compat.v1 as tf

    was_enabled = tf.control_flow_v2_enabled()
    switch = {True: tf.enable_control_flow_v2, False: tf.disable_control_flow_v2}
    switch[v2_control_flow]()
    try:
        with tf.Graph().as_default():
            yield tf
    finally:
        switch[was_enabled]()


def plain_session(tf, graph=None):
    """A session that runs its graph as it stands, one node at a time."""
    config = tf.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    return tf.Session(graph=graph, config=config)


def session_answers(graph_def, outputs, calls):
    """What a GraphDef gives for these outputs. Names may lack their `:0`."""
    import tensorflow.compat.v1 as tf

    def tensor(name):
        return name if ":" in name else f"{name}:0"

    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    with plain_session(tf, graph) as session:
        fetches = {name: tensor(name) for name in outputs}
        return [session.run(fetches, {tensor(name): x for name, x in call.items()}) for call in calls]


def write_graph(path, graph_def):
    path.write_bytes(graph_def.SerializeToString())
    return path


def save_session(tf, session, path, inputs, outputs, **options):
    """Saves a session as a SavedModel with one signature."""
    builder = tf.saved_model.Builder(str(path))
    signature = tf.saved_model.predict_signature_def(inputs, outputs)
    builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature}, **options)
    builder.save()
    return path
