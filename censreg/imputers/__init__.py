"""The fit/transform estimators, and the models of X and of its censoring behind them."""
