from ._estimator import FisherDiscriminant

__all__ = ["FisherDiscriminant"]
