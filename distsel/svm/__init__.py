"""What only an SVM has: the patent's strategies, the RBF search, and the kernel classifier."""
