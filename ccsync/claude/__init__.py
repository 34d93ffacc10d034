"""What Claude Code keeps on disk."""
