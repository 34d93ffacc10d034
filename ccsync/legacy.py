"""Reads what only earlier releases stored, and hands on today's types. Nothing else knows the old shapes."""
