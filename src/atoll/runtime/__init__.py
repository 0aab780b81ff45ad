"""The reference interpreter, and the real runtimes that it is compared with."""

from . import executor  # noqa: F401 (teaches the interpreter to run graphs)
