"""`rm`, `store forget`, and the pull that brings a removed session back."""
