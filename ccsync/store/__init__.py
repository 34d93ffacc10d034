"""A store: its objects, its log and its keys, on any backend."""
