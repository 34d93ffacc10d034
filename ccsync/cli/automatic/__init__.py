"""Keeps the module path that users' settings files name. The hooks themselves are in `ccsync.hooks`."""
