"""The part format: deciding what goes in each part, writing parts and reading them back."""
