"""The web console: its static files, and the few JSON routes that the plain ones do not cover."""
