"""What commands and flags set on a node. It survives a restart."""
