"""Array routines that know nothing of formulas or methods."""
