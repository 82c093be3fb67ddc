"""All that a station runs."""
