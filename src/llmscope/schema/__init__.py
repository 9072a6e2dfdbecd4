"""Requests and results: the only things that pass between the layers. Nothing here is slow to import."""
