"""How sure an estimate is: the sampler, the posterior, conditional posteriors, intervals and information."""
