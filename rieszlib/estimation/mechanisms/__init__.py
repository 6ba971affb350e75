"""Mediation: the parts of an effect that do and do not pass through some mediators."""
