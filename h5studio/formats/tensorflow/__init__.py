"""TensorFlow's checkpoints, graphs and SavedModels, read without TensorFlow."""
