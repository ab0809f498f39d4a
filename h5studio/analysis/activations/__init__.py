"""What a model does with data: its activations for one row, and its record over all rows."""
