"""Everything that follows from the per-row scores. Nothing here knows a learner."""
