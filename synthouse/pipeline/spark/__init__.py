"""Starts Spark, and runs Python functions as its tasks."""
