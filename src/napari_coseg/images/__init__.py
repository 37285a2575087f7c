"""Pixels with their axes and units."""
