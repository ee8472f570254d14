"""Two regressions on a censored covariate: income in brackets, and age at diagnosis."""

import censreg

# Real data. Household income is known only by its bracket, and the top one is open.
voters = censreg.datasets.load_anes96()
formula = "vote ~ np.log(cens(lower=income_lower, upper=income_upper)) + age + educ"
print(censreg.logit(formula, voters, method="mle", x_model="lognormal").fit().summary())

# Simulated data. Subjects enrol while undiagnosed, and 80% still are when the study ends.
study = censreg.datasets.load_huntington()
formula = "score ~ I(age - cens(onset, diagnosed, entry=age)) + cag"
print(censreg.ols(formula, study).fit().summary())
print(censreg.ols(formula, study, method="mle", x_model="weibull").fit().summary())
