"""What Claude Code runs: pushes in the background, and keeping an open session up to date.

`docs/internals.md` has the processes. `hook`, `guard`, `board` and `window` import only the standard library.
"""
