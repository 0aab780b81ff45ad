"""Races against TensorFlow, on models made here. `python -m benchmarks.race --help` says how."""
