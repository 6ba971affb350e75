"""Neural networks. Only the folder ``networks`` needs torch, and it is imported when one is fitted."""
