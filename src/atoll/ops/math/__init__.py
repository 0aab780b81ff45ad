"""Mathematical functions, and array ops beyond the core."""
