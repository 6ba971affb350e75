"""A baseline treatment, and a time to an event that may be censored."""
