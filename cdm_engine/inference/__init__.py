"""How sure an estimate is: scores, information, the survey design, the posterior and invariance."""
