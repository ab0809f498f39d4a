"""What a check can find: faults in values, and those that keep Keras from loading a file."""
