"""The running station: capture, inference, verdicts and records."""
