"""The sampling design, which owns the weights, the clusters, the folds, the covariance and the degrees of freedom."""
