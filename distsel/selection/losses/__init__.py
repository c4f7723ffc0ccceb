"""What a selection minimises. Each loss is one small class, and any search takes any of them."""

from distsel.selection.losses._base import Loss, Point
from distsel.selection.losses._hinge import SquaredHinge

__all__ = ["Loss", "Point", "SquaredHinge"]
