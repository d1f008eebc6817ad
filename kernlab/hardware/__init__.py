"""Architectures, GPU peaks and occupancy."""
