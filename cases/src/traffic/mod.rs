//! Many requests on many QPs, with every byte and completion checked. `docs/traffic.md` describes the engine.

mod churn;
mod connected;
mod datagrams;
mod long;
mod pressure;
mod sharing;
mod soak;

use fixtures::{Op, scaled};

const EVERY_OP: &[Op] = &[Op::Send, Op::SendImm, Op::Write, Op::WriteImm, Op::Read, Op::FetchAdd, Op::CompareSwap];
const SENDS: &[Op] = &[Op::Send, Op::SendImm];

/// Sizes from a few bytes to several packets, round and odd.
const MIXED_SIZES: &[usize] = &[1, 32, 61, 256, 1024, 1027, 4096, 16384];
const SMALL_SIZES: &[usize] = &[1, 32, 61, 256, 1027];

/// How many requests a case of the default tier runs.
fn short() -> u64 {
    scaled(20_000, 400)
}
