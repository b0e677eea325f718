"""`bring` and conditions: the small languages that mappings, ledger queries and scripts share."""
