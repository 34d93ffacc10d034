"""A store or a bundle file as an endpoint."""
