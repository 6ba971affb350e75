"""Reading, checking, encoding and scaling a table."""
