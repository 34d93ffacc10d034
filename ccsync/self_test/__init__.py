"""`ccsync doctor --self-test`: moves a made-up session to a remote and back, and reports how that went."""
