"""The home of `api`, the name under which statsmodels users look for the model functions."""
