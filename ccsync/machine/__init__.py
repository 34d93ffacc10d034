"""A machine as an endpoint, local or over SSH."""
