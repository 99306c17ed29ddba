"""The formats of identifiers, and their check digits."""
