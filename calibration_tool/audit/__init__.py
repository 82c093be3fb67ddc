"""Testing a running profile's promise on a labelled random sample from the line."""
