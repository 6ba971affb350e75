"""Results as users meet them: alone, combined, compared and in a table."""
