"""Data sets with true masks, and scores against them."""
