"""What a selection minimises. Each loss is one small class, and any search takes any of them."""

from distsel.selection.losses._base import Loss, Point
from distsel.selection.losses._cox import Cox
from distsel.selection.losses._hinge import SquaredHinge
from distsel.selection.losses._logistic import Logistic, log_probabilities
from distsel.selection.losses._squared import Squared

__all__ = ["Cox", "Logistic", "Loss", "Point", "Squared", "SquaredHinge", "log_probabilities"]
