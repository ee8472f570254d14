"""The scikit-learn regressor, classifier and meta-estimator."""
