"""The statistics: Arrow in, Arrow out. Needs neither Spark nor Airflow."""
