"""Databases that are reached over JDBC: the options for Spark's reader and writer, their metadata and their SQL."""
