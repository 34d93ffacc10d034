"""Whether everything is safe: one assessment for every command that tells, and the drill that proves it."""
