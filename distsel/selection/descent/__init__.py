"""The solver for hundreds of picks and more: coordinate descent under a falling price."""
