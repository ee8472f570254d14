"""Studies drawn at random in every feature, to measure how often the default answers and covers.

The generator shares no code with the library or its simulator.
"""

from .study import Study, draw

__all__ = ["Study", "draw"]
