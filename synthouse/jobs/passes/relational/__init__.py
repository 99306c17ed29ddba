"""The Spark passes that a table with parents needs. No parent's row reaches the driver."""
