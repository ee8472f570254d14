"""The default method."""

from censreg.methods.complete_case import CompleteCase


class Auto(CompleteCase):
    """Complete cases."""
