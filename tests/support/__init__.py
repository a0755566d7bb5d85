"""Oracles, tables and fixtures that the tests share."""
