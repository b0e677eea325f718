"""Types, names, configuration, the ledger and the databases."""
