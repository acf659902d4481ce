"""Asks a model's server for answers to rows: the work of `trackscore eval`."""
