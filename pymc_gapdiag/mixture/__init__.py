"""The collapsed Gibbs sampler of a Gaussian mixture, and its theorems."""
