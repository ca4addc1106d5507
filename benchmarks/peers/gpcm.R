# Prints the seconds and the deviance of mirt's partial credit model, at its default settings.
suppressMessages(library(mirt))
marks <- read.csv(commandArgs(trailingOnly = TRUE)[1])
marks <- marks[, startsWith(names(marks), "b")]
seconds <- system.time(fit <- suppressMessages(mirt(marks, 1, "gpcm", verbose = FALSE)))[["elapsed"]]
cat(sprintf("\n%f %f\n", seconds, -2 * extract.mirt(fit, "logLik")))
