"""Transformations of the IR, a pass a file."""
