"""A slide through a model and into a result: tiles, threads, clusters and resuming."""
