"""One thin file for each command. Each is imported only when it runs."""
