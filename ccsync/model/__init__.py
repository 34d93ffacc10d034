"""The terms, and the rules for two copies. Nothing here does I/O."""
