"""Marginal maximum likelihood for any latent class model: parts, an objective, and one optimiser."""
