"""The default law: a spline that turns X into a normal score."""
