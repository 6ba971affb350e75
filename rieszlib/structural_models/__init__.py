"""Structural models (Farrell, Liang and Misra): a network for the parameters of a loss, and its debiased score."""
