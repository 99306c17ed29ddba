"""Helpers for Arrow data: plain types, nested columns, hashing, local time and the contract of a table scan."""
