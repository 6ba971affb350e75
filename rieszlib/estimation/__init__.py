"""From a table and learners to a result."""
