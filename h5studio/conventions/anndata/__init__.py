"""AnnData."""
