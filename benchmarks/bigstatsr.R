# bigstatsr's cross-validated lasso on one core. Converting and imputing the beds is not timed.
#   Rscript bigstatsr.R COHORT TRAIT WEIGHTS.csv
suppressMessages(library(bigsnpr))
arguments <- commandArgs(trailingOnly = TRUE)
cohort <- arguments[1]
beds <- Sys.glob(file.path(cohort, "chr*.bed"))
beds <- beds[order(as.integer(gsub("\\D", "", basename(beds))))]
parts <- lapply(beds, function(bed) snp_attach(snp_readBed(bed, tempfile()))$genotypes)
widths <- sapply(parts, ncol)
G <- FBM.code256(nrow(parts[[1]]), sum(widths), code = CODE_012)
for (i in seq_along(parts)) {
  G[, sum(widths[seq_len(i - 1)]) + seq_len(widths[i])] <- parts[[i]]$copy(code = 0:255)[]
}
G <- snp_fastImputeSimple(G, method = "mean2")
y <- read.delim(file.path(cohort, "pheno.txt"))[[arguments[2]]]
covariates <- as.matrix(read.delim(file.path(cohort, "covar.txt"))[, -(1:2)])

set.seed(0)
seconds <- system.time(
  model <- big_spLinReg(G, y, covar.train = covariates, pf.covar = rep(0, ncol(covariates)),
                        K = 5, warn = FALSE)
)[["elapsed"]]
best <- summary(model, best.only = TRUE)
weights <- numeric(ncol(G) + ncol(covariates))
weights[c(attr(model, "ind.col"), ncol(G) + seq_len(ncol(covariates)))] <- best$beta[[1]]
write.table(c(seconds, best$intercept, weights), arguments[3], row.names = FALSE, col.names = FALSE)
