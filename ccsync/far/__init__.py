"""The ccsync on the far side of an SSH connection: starting it, being it, and what the two say to each other."""
