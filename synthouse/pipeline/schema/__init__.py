"""The graph of foreign keys between tables, and changes to a table's columns."""
