"""Full-text search of sessions, through a local index of each source."""
