//! The benches as `cargo bench` starts them.

use std::process::ExitCode;

use bench::loopback::{self, Options, Outcome};
use clap::Parser;

fn main() -> ExitCode {
    let outcome = loopback::run(&Options::parse()).unwrap_or_else(|error| {
        eprintln!("error: {}", report::text::printable_lines(&error.to_string()));
        Outcome::Untested
    });
    ExitCode::from(outcome as u8)
}
