"""Small passes that turn a plan into what operators run and what the coordinator finishes."""
