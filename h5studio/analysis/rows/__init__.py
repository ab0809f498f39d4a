"""The rows of a training set: conditions on them, duplicates among them, and their health."""
