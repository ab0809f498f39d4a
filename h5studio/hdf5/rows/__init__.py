"""Reading the rows of a batch faster than the library does."""
