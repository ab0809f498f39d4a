"""The main window, and all that lies around its views."""
