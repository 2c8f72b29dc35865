//! How cases run: registry, workers, verdicts and the kernel log.

pub mod check;
mod recorder;
pub mod registry;
mod setting;

pub use harness_macros::conformance;
pub use introspection::Feature;
pub use report::{Basis, Tier};
pub use setting::{Setting, setting};
#[doc(hidden)]
pub use {harness_macros::variant, linkme};
