"""Learners in the space of a Gaussian kernel."""
