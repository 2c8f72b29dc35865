//! How cases run: registry, workers, verdicts and the kernel log.
