//! Result formats and their rendering.

mod case;
mod verdict;

pub use case::{Basis, CaseResult, Choice, Ending, FailedCheck, KernelError, Outcome, Tier, category};
pub use verdict::{Strictness, Verdict};
