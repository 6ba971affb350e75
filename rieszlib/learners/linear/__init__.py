"""Learners that are linear in a dictionary of terms."""
