# Prints each country's mean under TAM's latent regression, in standard deviations of all the students.
# The last line has the processor seconds of the fit and ten plausible values, without reading or loading.
suppressMessages(library(TAM))
students <- read.csv(commandArgs(trailingOnly = TRUE)[1])
marks <- students[, startsWith(names(students), "R")]
countries <- model.matrix(~country, students)[, -1]
set.seed(1)
used <- system.time({
  fit <- tam.mml.2pl(marks, Y = countries, pweights = students$weight, irtmodel = "GPCM", verbose = FALSE)
  values <- as.matrix(tam.pv(fit, nplausible = 10, verbose = FALSE)$pv[, -1])
})
w <- students$weight / sum(students$weight)
values <- values - sum(w * rowMeans(values))
theta <- rowMeans(values) / sqrt(sum(w * rowMeans(values^2)))
means <- tapply(w * theta, students$country, sum) / tapply(w, students$country, sum)
cat(sprintf("\n%s\n%f\n", paste(names(means), means, sep = "=", collapse = " "), sum(used[1:2])))
