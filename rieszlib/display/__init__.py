"""Text, tables and figures. Nothing here knows what it shows."""
