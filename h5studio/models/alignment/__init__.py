"""The steps of aligning folds. `ops.align` puts them together."""
