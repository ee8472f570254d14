# Regenerates the simulated examples of four papers from their stated designs and seeds.
# Run it in this folder: Rscript published_examples.R

save_example <- function(name, y, x, c, ...) {
  data <- data.frame(y = y, w = pmin(x, c), delta = as.integer(x <= c), ..., x = x)
  write.csv(data, paste0(name, ".csv"), row.names = FALSE, quote = FALSE)
}

# Lotspeich and others, "Making Sense of Censored Covariates".
set.seed(128)
z <- rbinom(1000, 1, 0.5)
x <- rweibull(1000, 0.75, 0.25)
y <- 1 + 0.5 * x + 0.25 * z + rnorm(1000)
save_example("review", y, x, rexp(1000, 2.9), z = z)

# Lotspeich and Alt, on parametric conditional mean imputation: the first replicate.
set.seed(1)
z <- rbinom(1000, 1, 0.5)
x <- rlnorm(1000, 0.05 * z, 0.5)
y <- 1 + 0.5 * x + 0.25 * z + rnorm(1000)
save_example("conditional_mean", y, x, rexp(1000, 0.7), z = z)

# Vazquez and others (2025), on censoring that depends on the outcome.
set.seed(2025)
z <- rnorm(300)
a <- rnorm(300, 2)
x <- exp(1 + 0.1 * z + 0.8 * log(-log(runif(300))))
y <- 1 + (a - x) + z + rnorm(300)
c <- exp(1 - 0.5 * y + 0.5 * z + 2 * log(-log(runif(300))))
save_example("outcome_dependent", y, x, c, z = z, a = a)

# Qian and others (2018), on threshold regression.
set.seed(1)
x <- rexp(200, 3)
z <- runif(200, 1, 6)
y <- 0.5 + 0.5 * x - 0.5 * z + rnorm(200, 0, 0.75)
save_example("threshold", y, x, rexp(200, 0.75), z = z)
