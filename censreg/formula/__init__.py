"""From a formula and a data frame to a `Design`. Nothing else imports patsy."""
