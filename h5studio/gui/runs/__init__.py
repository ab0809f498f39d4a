"""The state of open training runs, which the workspace holds."""
