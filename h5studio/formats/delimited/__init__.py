"""CSV and its relatives, as people and spreadsheets save them."""
