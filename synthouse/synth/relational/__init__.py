"""Tables that refer to each other. docs/related.md explains the method."""
