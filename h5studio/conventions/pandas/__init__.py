"""pandas and PyTables."""
