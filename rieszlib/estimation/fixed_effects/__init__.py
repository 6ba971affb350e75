"""Choosing the covariates whose levels get fixed effects, and encoding them for the learners."""
