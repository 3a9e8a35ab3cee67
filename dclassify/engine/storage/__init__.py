"""Blocks and caches in memory, and on disk when memory is short."""
