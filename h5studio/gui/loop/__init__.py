"""What keeps the event loop turning."""
