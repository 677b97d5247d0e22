"""Where things run: the catalog, the launchers and the worker."""
