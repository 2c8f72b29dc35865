//! How long a walk goes on.

use std::time::{Duration, Instant};

use harness::{check, setting};

const BETWEEN_REPORTS: Duration = Duration::from_secs(10);

/// Counts `least` rounds, and more for as long as `--soak` asks. At the end it notes how many there were.
pub fn rounds(least: u64, unit: &'static str) -> impl Iterator<Item = u64> {
    let (start, soak) = (Instant::now(), setting().soak.unwrap_or_default());
    let mut next_report = BETWEEN_REPORTS;
    (0..).take_while(move |&done| {
        let elapsed = start.elapsed();
        if elapsed >= next_report && !soak.is_zero() {
            check::progress(format_args!("{done} {unit}"));
            next_report = elapsed + BETWEEN_REPORTS;
        }
        let goes_on = done < least || elapsed < soak;
        if !goes_on {
            check::note(format_args!("{done} {unit} were run."));
        }
        goes_on
    })
}
