"""Paths on disks and in object stores, locks, and the JSON documents that are stored there."""
