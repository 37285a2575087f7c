"""Runs of many groups, and runs on a Dask cluster."""
