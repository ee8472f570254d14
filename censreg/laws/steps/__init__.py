"""Laws that are step functions, and so have a mean but no density."""
