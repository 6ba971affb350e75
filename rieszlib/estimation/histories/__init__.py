"""Policies for a treatment that changes over time."""
