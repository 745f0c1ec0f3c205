//! The pass manager, analyses and transforms of hopt.
