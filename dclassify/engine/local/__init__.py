"""Serving requests on the threads of one machine."""
