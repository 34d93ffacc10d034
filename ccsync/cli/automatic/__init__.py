"""What the client's hooks do: push after each turn, and tell of a move or of newer turns at the start."""
