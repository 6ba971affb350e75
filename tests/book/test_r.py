from tests.helpers import run_r

CHECKS = """
options_set <- function() c(
  isTRUE(getOption("reticulate.pandas_use_nullable_dtypes")),
  !reticulate::import("pandas")$get_option("future.infer_string")
)
invisible(reticulate::import("rieszlib"))
stopifnot(!any(options_set()))
source("book/from-r.R")
stopifnot(all(options_set()))
stopifnot(abs(fit$estimate - 1) < 3 * fit$std_error, isTRUE(all.equal(own$estimate, fit$estimate)))
stopifnot(is.data.frame(fit$tidy()), rownames(fit$tidy()) == "ATE", length(alpha) == n)
stopifnot(any(grepl("30 rows have missing covariates", unlist(fit$notes))))
stopifnot(identical(rownames(fit$by("site")), c("north", "south", "west", "(missing)")))
network <- rl$RieszMLP(hidden = 8, training = rl$Training(max_epochs = 2))
known <- rl$Fixed(function(d) as.numeric(d$arm == "drug"))
one <- rl$dml(d, outcome = "y", estimand = ate, covariates = "age", riesz = network, regression = known, n_jobs = 2)
stopifnot(is.finite(one$estimate))
stopifnot(isTRUE(all.equal(rl$RieszForest(rl$Functional(effect), n_estimators = 50)$fit(Z)$predict(Z), alpha)))
stopifnot(identical(rownames(fit$by(function(d) d$age > 40 & !is.na(d$age))), c("False", "True")))
"""


def test_the_r_script():
    run_r(CHECKS, needs="reticulate")
