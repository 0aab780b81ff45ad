"""The reference interpreter, and the real runtimes that it is compared with."""
