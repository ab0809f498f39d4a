"""How each version of Keras lays out and describes a model."""
