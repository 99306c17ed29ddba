"""The Spark passes that a table with parents needs. None of them brings a parent's rows to the driver."""
