"""Labels, losses, bounds, evaluation and reports."""
