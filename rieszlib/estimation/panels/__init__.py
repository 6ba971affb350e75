"""A long table's units and periods, for any design that follows units through time."""
