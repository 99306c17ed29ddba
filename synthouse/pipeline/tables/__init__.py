"""What a table's config means: how it is refreshed, and whether it fits its source's columns."""
