"""Move Claude Code sessions between machines, and back them up."""
