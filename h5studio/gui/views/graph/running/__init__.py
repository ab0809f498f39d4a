"""Running a model on a data file, beside its graph."""
