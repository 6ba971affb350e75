# rieszlib from R. Set RETICULATE_PYTHON to the Python that has it, such as .venv/bin/python.
library(reticulate)
rl <- import("rieszlib")

# A data frame with factors and missing values. The true effect is 1.
set.seed(1)
n <- 1000
d <- data.frame(
  age = sample(20:70, n, replace = TRUE),
  site = factor(sample(c("north", "south", "west"), n, replace = TRUE)),
  smoker = runif(n) < 0.3
)
chance <- plogis((d$age - 45) / 20 + (d$site == "west") - 0.3)
d$arm <- factor(ifelse(runif(n) < chance, "drug", "placebo"))
d$y <- (d$arm == "drug") + d$age / 10 + (d$site == "west") + rnorm(n)
d$y[1:40] <- NA
d$site[41:50] <- NA
d$age[51:60] <- NA
d$smoker[61:70] <- NA
covariates <- c("age", "site", "smoker")

# An estimate. Attributes and methods follow `$`.
ate <- rl$ATE("arm", treated = "drug")
fit <- rl$dml(d, outcome = "y", estimand = ate, covariates = covariates,
              folds = 5, random_state = 1)
print(fit)
print(fit$tidy())  # a data frame

# A learner's fit and predict.
Z <- d[c("arm", covariates)]
forest <- rl$RieszForest(ate, n_estimators = 50)$fit(Z)
alpha <- forest$predict(Z)
print(tapply(alpha, d$arm, mean))

# The same estimand, as a functional written in R.
effect <- function(g, d) {
  g(transform(d, arm = "drug")) - g(transform(d, arm = "placebo"))
}
own <- rl$dml(d, outcome = "y", estimand = rl$Functional(effect),
              covariates = covariates, random_state = 1)
print(c(built_in = fit$estimate, own = own$estimate))
