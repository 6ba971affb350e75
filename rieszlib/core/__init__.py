"""The mathematics that every design shares: stages, the two passes, the score, the losses and the sampling design."""
