"""Hands a session to a machine that stays on, and takes it back: a push or a pull, and that machine's own `claude`."""
