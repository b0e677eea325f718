"""From a message to rows. Plain functions: nothing here knows Bytewax."""
