"""The default engine: each column is drawn from the columns before it, by a small network of its own."""
