//! Suits queues and timers to a link that is slow, or that many share.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Workload;
use crate::{Measure, Transport, Tuning};

/// 4.096 µs × 2^17: half a second.
const USUAL_ACK_TIMEOUT: u8 = 17;
const LONGEST_ACK_TIMEOUT: u8 = 22;
const ACK_TIMEOUT_UNIT: f64 = 4.096e-6;
/// So much traffic is kept in flight. It must drain after the time is up, when others may have finished.
const SECONDS_IN_FLIGHT: f64 = 0.02;
const LEAST_IN_FLIGHT: u32 = 4;
/// A link this many times slower than it should be still reads as slow, and not as broken.
const SLACK: f64 = 16.0;
/// Below this rate in Gb/s, a spinning CPU gains nothing, and a software device needs it.
const LEISURELY_RATE: f64 = 1.0;
const NAP: Duration = Duration::from_millis(2);
const QUIET: Duration = Duration::from_millis(10);

/// How long an end waits for an answer, and whether it sleeps meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace {
    pub(super) ack_timeout: u8,
    pub(super) nap: Duration,
    /// After the peers have finished, messages may still be on their way. A run ends when none has come for this long.
    pub(super) quiet: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { ack_timeout: USUAL_ACK_TIMEOUT, nap: Duration::ZERO, quiet: QUIET }
    }
}

impl Pace {
    /// For an end whose figures do not matter.
    pub fn idle() -> Self {
        Self { nap: NAP, ..Self::default() }
    }

    /// What suits all the ends of one run.
    pub(super) fn common(paces: impl Iterator<Item = Self>) -> Self {
        paces.reduce(|a, b| Self { nap: a.nap.min(b.nap), quiet: a.quiet.max(b.quiet), ..a }).unwrap_or_default()
    }

    /// The workload and the pace for one of `sharers` links on a port of `gbit_per_s`.
    pub fn fit(workload: &Workload, gbit_per_s: f64, sharers: usize) -> (Workload, Self) {
        let bytes_per_s = gbit_per_s * 1e9 / 8.0 / sharers as f64;
        let mut fitted = Workload { qps: workload.qps.div_ceil(sharers as u32), ..*workload };
        let mut pace = Self::default();
        let mut in_flight = 1;
        if workload.measure == Measure::Bandwidth {
            let wanted = (bytes_per_s * SECONDS_IN_FLIGHT / f64::from(workload.size)) as u32;
            let depth = (wanted.max(LEAST_IN_FLIGHT) / fitted.qps).max(2);
            if depth < workload.tuning.depth {
                let depth = 1 << depth.ilog2();
                let (batch, signal_every) = ((depth / 8).max(1), (depth / 4).max(1));
                fitted.tuning = Tuning { depth, batch, signal_every, ..workload.tuning };
            }
            in_flight = fitted.tuning.depth.saturating_mul(fitted.qps);
            if gbit_per_s < LEISURELY_RATE {
                pace.nap = NAP;
            }
        }
        let longest_wait = SLACK * f64::from(in_flight) * f64::from(workload.size) / bytes_per_s;
        let ack_timeout = (longest_wait / ACK_TIMEOUT_UNIT).log2().ceil() as u8;
        pace.ack_timeout = ack_timeout.clamp(USUAL_ACK_TIMEOUT, LONGEST_ACK_TIMEOUT);
        let longest_wait = Duration::from_secs_f64(longest_wait.min(3600.0));
        fitted.patience += longest_wait;
        if workload.transport != Transport::Rc {
            pace.quiet = QUIET.max(longest_wait.div_f64(SLACK));
        }
        (fitted, pace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Op;

    fn fit(size: u32, gbit_per_s: f64, sharers: usize) -> (Workload, Pace) {
        Pace::fit(&Workload { qps: 4, ..Workload::bandwidth(Op::Write, Transport::Rc, size) }, gbit_per_s, sharers)
    }

    #[test]
    fn a_fast_link_keeps_its_queues_and_spins() {
        let (workload, pace) = fit(65536, 100.0, 1);
        assert_eq!((workload.qps, workload.tuning.depth, pace), (4, 32, Pace::default()));
    }

    #[test]
    fn a_slow_link_gets_short_queues_and_long_timers() {
        let (workload, pace) = fit(65536, 0.02, 1);
        assert_eq!((workload.tuning.depth, pace.ack_timeout, pace.nap), (2, 20, NAP));
        assert_eq!(fit(65536, 0.02, 3).0.qps, 2);
    }

    #[test]
    fn every_fit_is_legal() {
        for (size, sharers) in (0..=31).flat_map(|power| [1, 3, 999].map(|sharers| (1 << power, sharers))) {
            for rate in [1e-300, 0.01, 10.0, 800.0, 1e300] {
                assert_eq!(fit(size, rate, sharers).0.check(), Ok(()));
            }
        }
    }
}
