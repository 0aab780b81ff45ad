"""If, Case, While and calls."""
