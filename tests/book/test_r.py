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

set.seed(2)
panel <- expand.grid(state = paste("state", 1:60), day = as.Date("2020-01-01") + 7 * (0:3), stringsAsFactors = FALSE)
panel$size <- rep(rnorm(60), 4)
panel$law <- rep(1:60, 4) <= 20 & panel$day >= as.Date("2020-01-15")
panel$y <- 2 * panel$law + panel$size + rnorm(240, sd = 0.3)
event <- rl$did(panel, outcome = "y", treatment = "law", unit = "state", time = "day",
                covariates = "size", anticipation = 0)
stopifnot(abs(event$estimate - 2) < 0.3, identical(rownames(event$by("event_time")), c("-1", "0", "1")))
stopifnot(identical(rownames(event$by("cohort")), "2020-01-15"), event$diagnose("2020-01-15")$weights$rows == 40)
d$target <- is.na(d$y) | runif(n) < 0.2
d[d$target, c("arm", "y")] <- NA
d$clinic <- rep(1:50, 20)
d$week <- rep(1:20, each = 50)
linear <- list(d, outcome = "y", estimand = ate, covariates = "age", population = "target", folds = 2)
for (design in list(list(cluster = c("clinic", "week")), list(cluster = "clinic", strata = "week"))) {
  carried <- do.call(rl$dml, c(linear, design))
  stopifnot(abs(carried$estimate - 1) < 0.4)
}
stopifnot(identical(rownames(fit$by(function(d) d$age > 40 & !is.na(d$age))), c("False", "True")))

quick <- list(regression = rl$RieszLinear(degree = 1), riesz = rl$RieszLinear(degree = 1))
panel$dose <- rnorm(240)
panel$y <- panel$dose + rnorm(240, sd = 0.1)
more <- list(panel, outcome = "y", treatment = "dose", unit = "state", time = "day", covariates = "size", lags = 0)
under <- function(policy) do.call(rl$longitudinal, c(more, quick, policy = policy))
stopifnot(abs((under(function(d) d$dose + 0.1) - under(function(d) d$dose))$estimate - 0.1) < 0.03)
trial <- data.frame(a = rep(0:1, 200), died = TRUE, days = rexp(400))
trial$m <- rnorm(400, trial$a)
trial$y <- rnorm(400, trial$m)
risk <- rl$survival(trial, time = "days", event = "died", estimand = rl$TSM("a", 1), covariates = list(), horizon = 1)
stopifnot(isTRUE(all.equal(risk$curve(c(0.5, 1))$tidy()$estimate, ecdf(trial$days[trial$a == 1])(c(0.5, 1)))))
parts <- rl$mediation(trial, outcome = "y", treatment = "a", mediators = "m", covariates = list())
stopifnot(abs(parts["indirect"]$estimate - 1) < 0.4, rownames(parts$tidy()) == c("direct", "indirect", "total"))
stages <- list(rl$Stage(function(g, d) g(transform(d, a = 0)), on = "a"),
               rl$Stage(function(g, d) g(transform(d, a = 1)), on = c("a", "m")))
crossed <- do.call(rl$dml, c(list(trial, outcome = "y", covariates = list(), estimand = rl$Sequential(stages)), quick))
stopifnot(abs(crossed$estimate) < 0.5, is.data.frame(rl$table(list(Crossed = crossed))$to_frame()))

trial$x <- rnorm(400)
trial$z <- trial$m + rnorm(400)
trial$y <- trial$a * 3 * trial$x + trial$m + rnorm(400)
varied <- do.call(rl$dml, c(list(trial, outcome = "y", estimand = rl$ATE("a"), covariates = c("x", "m")), quick))
new <- data.frame(x = c(-1, 1))
cate <- varied$cate("x")
stopifnot(abs(cate$predict(new) - c(-3, 3)) < 1.5, nrow(cate$groups(3)) == 3, cate$autoc()$conf_low > 0)
stopifnot(varied$policy("x", depth = 1)$predict(new) == c(FALSE, TRUE))
stopifnot(varied$differences(function(d) d$x > 0)$p_value < 0.001)
roles <- list(trial, outcome = "y", covariates = "x", folds = 2, regression = quick$regression)
arms <- do.call(rl$arm_means, c(roles, treatment = "a"))
stopifnot(isTRUE(all.equal((arms[1] - arms[0])$estimate, arms$contrasts$tidy()$estimate)))
curve <- do.call(rl$dose_response, c(roles, treatment = "m", doses = list(c(0, 1))))
stopifnot(nrow(curve$slope$tidy()) == 2, abs(curve[0.5]$estimate - 0.5) < 0.8)
slope <- do.call(rl$partially_linear, c(roles, treatment = "m", instrument = "z"))
stopifnot(abs(slope$estimate - 1) < 0.4, length(slope$conf_set()) == 1)
"""


def test_the_r_script():
    run_r(CHECKS, needs="reticulate")
