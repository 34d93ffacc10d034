"""What Claude Code runs: a push after each turn, and at the start, word of a move or of newer turns."""
