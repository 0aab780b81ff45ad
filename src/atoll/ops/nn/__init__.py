"""Neural networks, images and signals."""
