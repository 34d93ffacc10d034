"""The version of this ccsync. Each push tells it, and the package's metadata is slow to read."""

VERSION = "0.2.0"
