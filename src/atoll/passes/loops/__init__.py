"""The loop optimiser."""
