"""Neural networks and their weights. Every module but `catalog` imports torch."""
