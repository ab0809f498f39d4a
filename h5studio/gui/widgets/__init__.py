"""Parts that several views, panels and wizards share."""
