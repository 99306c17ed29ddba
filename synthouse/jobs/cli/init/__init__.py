"""`synthouse init`: finds a folder's tables and their keys, and prints a config for them. It starts in `starter`."""
