"""What Select works out: which datasets have the rows, and which rows go where."""
