"""The classical route to the representer: estimate the propensity, and divide by it."""
