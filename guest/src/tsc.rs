//! The speed of the host's time-stamp counter, which an emulated CPU shares.
//!
//! A guest's kernel would measure it against emulated timers. On a busy host that can go so wrong that the guest's
//! clock runs several times too fast.

use std::thread;
use std::time::{Duration, Instant};

/// Readings are good to some 100 ns, so this gives five digits.
const INTERVAL: Duration = Duration::from_millis(10);

pub fn khz() -> u64 {
    let (began, first) = reading();
    thread::sleep(INTERVAL);
    let (ended, last) = reading();
    (last.wrapping_sub(first) as f64 / (ended - began).as_secs_f64() / 1e3) as u64
}

/// The clock and the counter at one moment: of several tries, the one that was least interrupted.
fn reading() -> (Instant, u64) {
    let tries = (0..16).map(|_| (ticks(), Instant::now(), ticks()));
    let (before, time, _) = tries.min_by_key(|(before, _, after)| after.wrapping_sub(*before)).expect("it has tried");
    (time, before)
}

#[cfg(target_arch = "x86_64")]
fn ticks() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Other hosts are refused before a boot.
#[cfg(not(target_arch = "x86_64"))]
fn ticks() -> u64 {
    0
}
