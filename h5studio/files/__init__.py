"""Bytes on disk: reading by position, safe output, locks and the journal."""
