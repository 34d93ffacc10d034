"""The one resident process, and all that belongs to it: the hook that talks to it, the plugin and the login entries.

`docs/internals.md` has its threads. `hook`, `client` and `folder` import only the standard library.
"""
