"""`make bench`: Headrace and its baselines, in one run on one machine."""
