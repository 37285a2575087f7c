"""Data, loops and recipes for the shipped weights."""
