"""The method itself, as pure NumPy functions: counts, losses, bounds and the choice of λ̂."""
