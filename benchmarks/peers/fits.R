# Prints the seconds and the deviance of one fit, without reading or loading.
arguments <- commandArgs(trailingOnly = TRUE)
qmatrix <- read.csv(arguments[3], row.names = 1)
responses <- read.csv(arguments[2])[, rownames(qmatrix)]
is_cdm <- arguments[1] == "R CDM G-DINA"
suppressMessages(library(if (is_cdm) "CDM" else "mirt", character.only = TRUE))

seconds <- system.time(
  if (is_cdm) {
    deviance <- gdina(responses, qmatrix, reduced.skillspace = FALSE, maxit = as.integer(arguments[4]),
                      calc.se = FALSE, progress = FALSE)$deviance
  } else {
    fit <- mirt(responses, 1, "2PL", verbose = FALSE)
    fscores(fit, method = "EAP")
    deviance <- -2 * extract.mirt(fit, "logLik")
  }
)[["elapsed"]]
cat(sprintf("\n%f %f\n", seconds, deviance))
