"""The passes over whole tables that run as Spark tasks."""
