"""Running a model on data, in NumPy."""
