# Fits TAM's 2PL with a dimension for each skill, on so many nodes, for at most so many iterations.
# Prints a line each: slopes, intercepts, the skills' covariance, and iterations with processor seconds.
suppressMessages(library(TAM))
arguments <- commandArgs(trailingOnly = TRUE)
qmatrix <- as.matrix(read.csv(arguments[2], row.names = 1))
marks <- read.csv(arguments[1])[, rownames(qmatrix)]
control <- list(snodes = as.integer(arguments[3]), maxiter = as.integer(arguments[4]))
used <- system.time(fit <- tam.mml.2pl(marks, Q = qmatrix, control = control, verbose = FALSE))
for (line in list(fit$B[, 2, ], fit$AXsi[, 2], fit$variance, c(fit$iter, sum(used[1:2])))) cat("\n", line)
