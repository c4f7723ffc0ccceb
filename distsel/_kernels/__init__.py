"""Inner products of standardised columns, kernel functions, and the kernel SVM."""

from distsel._kernels._svm import fit_svm

__all__ = ["fit_svm"]
