"""Long simulations and timings. Run them from the top of the checkout, with ``python -m``."""
