"""Latent class models: the latent space, measurement and structural models, priors and the likelihood."""
