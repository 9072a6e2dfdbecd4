"""Keeps the core loaded between commands. It is only a cache, and knows no particular analysis."""
