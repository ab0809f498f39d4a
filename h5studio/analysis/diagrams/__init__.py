"""A model as a picture: its parts, where they lie, and what each shows."""
