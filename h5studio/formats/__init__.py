"""One module or package for each format, and the table that lists them."""
