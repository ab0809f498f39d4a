"""What other libraries mean by their attributes and layout."""
