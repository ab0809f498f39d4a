"""Adding rows to the end of a dataset."""
