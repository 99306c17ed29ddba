"""Tables that are refreshed a date at a time."""
