"""From TensorFlow's dataflow graphs to ops in a row."""

from atoll.ir.passes import Pass

from .functionalize import functionalize
from .pruning import prune_graphs
from .to_functional import lift_graphs

TO_FUNCTIONAL: list[Pass] = [prune_graphs, functionalize, lift_graphs]
