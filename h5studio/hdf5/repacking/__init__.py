"""The steps of Repack."""
