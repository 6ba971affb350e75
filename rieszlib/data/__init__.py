"""Checking and encoding a table."""
