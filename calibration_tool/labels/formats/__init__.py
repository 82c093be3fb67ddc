"""One reader for each label format. Each returns a `Found`."""
