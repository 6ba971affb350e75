"""Difference in differences, as a sum of comparisons that each have one stage."""
