"""Models of the outcome given the true covariates."""
