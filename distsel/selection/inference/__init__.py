"""Whether any column has signal, and which ones do."""
