"""A project's identity, state and uncommitted work."""
