"""The TPU bridge: from a graph with marks to clusters, and from clusters to host and device programs."""
