"""Setting a machine up, and taking ccsync off it again."""
