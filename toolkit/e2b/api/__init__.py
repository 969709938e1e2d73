"""Importing a module of this package declares its routes."""
