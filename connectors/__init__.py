"""Where messages come from, and the journal that holds them until they are rows."""
