"""The studies: one papermill notebook each, and what they share."""
