"""The look for ops of TPU serving, which spares all other models the import of `passes.tpu`."""

from __future__ import annotations

from atoll.ir import Op, module_pass

_SIGNS = (
    "tf.TPU", "tf.BatchFunction", "tf.XlaSharding", "tf.XlaSpmd", "tf.XlaSendToHost", "tf.XlaRecvFromHost",
    "tf._XlaHost", "tf.ConfigureDistributedTPU", "tf_device.",
)  # fmt: skip


@module_pass("tf-tpu-to-single-device")
def remove_devices(module: Op) -> None:
    """Makes a plain program of one with TPU replication, outside compilation, sharding or batching wrappers."""
    if any(op.name.startswith(_SIGNS) for op in module.walk()):
        from .tpu.single_device import to_single_device

        to_single_device(module)
