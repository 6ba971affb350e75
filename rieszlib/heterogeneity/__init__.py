"""How a target varies with the covariates, and whom to treat: second regressions on a fit's scores."""
