"""The config file, parsed and checked. docs/reference/config.md explains each key."""
