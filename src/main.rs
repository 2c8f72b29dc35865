//! The `verbcheck` command.

mod commands;

use std::process::ExitCode;

// Nothing else refers to the cases, and the linker would drop them.
use cases as _;
use clap::Parser;
use commands::Command;
use harness::Status;

/// A conformance suite for RDMA NICs and their libibverbs drivers.
#[derive(Parser)]
#[command(version)]
struct Verbcheck {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    harness::serve_if_asked();
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    // Only `run` also takes its folder from a variable.
    let writes_report = match words.get(1).map(String::as_str) {
        Some("bench" | "fabric") => words.iter().any(|word| word.starts_with("--report")),
        subcommand => subcommand == Some("run"),
    };
    let refuse = |error: clap::Error| if writes_report { harness::refuse_flags(&error) } else { error.exit() };
    let verbcheck = Verbcheck::try_parse().unwrap_or_else(refuse);
    Status::of(verbcheck.command.run().map_err(|error| format!("{error:#}"))).into()
}
