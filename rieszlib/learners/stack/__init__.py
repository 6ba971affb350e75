"""Combining several learners on their held-out loss."""
