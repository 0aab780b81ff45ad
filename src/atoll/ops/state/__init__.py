"""Variables and lookup tables."""
