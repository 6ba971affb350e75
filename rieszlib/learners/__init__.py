"""Learners of the representer α and of the regression g."""
