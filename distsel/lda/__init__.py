"""Fisher's linear discriminant, for matrices of any width."""

from distsel.lda._estimator import FisherDiscriminant

__all__ = ["FisherDiscriminant"]
