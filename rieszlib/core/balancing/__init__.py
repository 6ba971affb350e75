"""Balancing a cross-fitted representer in a kernel space, on the whole sample."""
