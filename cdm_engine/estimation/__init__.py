"""Marginal maximum likelihood for any latent class model: parameterisations, an objective, one optimiser."""
