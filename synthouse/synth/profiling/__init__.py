"""The profile of a table, and the passes that compute it."""
