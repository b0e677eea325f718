"""The hash-chained log that decides names, types and the namespace for the whole network."""
