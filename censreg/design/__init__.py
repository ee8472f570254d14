"""From a formula to arrays that can be evaluated at any value of X. Only this imports patsy."""
