"""`atoll opt`: runs passes on MLIR text, with tf-opt's command line."""

from .command import opt

__all__ = ["opt"]
