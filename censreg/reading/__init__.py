"""From users' columns to arrays and `Censored` values; formulas and estimators share it."""
