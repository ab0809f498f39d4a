"""A folder of checkpoints as one training run."""
