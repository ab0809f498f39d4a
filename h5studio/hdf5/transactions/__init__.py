"""What a `Transaction` is made of."""
