//! Address handles: which addresses they take, and that each keeps its own.

mod creation;
mod usage;
