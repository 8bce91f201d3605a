"""A slide through a model: tile plan, dask execution, progress and cancelling."""
