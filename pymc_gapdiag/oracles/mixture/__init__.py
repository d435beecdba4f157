"""The collapsed Gibbs sampler of the Dirichlet-Gaussian mixture."""
