"""Shape inference, and the simplifications that it allows."""
