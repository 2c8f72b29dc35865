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
    let is_run = std::env::args_os().nth(1).is_some_and(|subcommand| subcommand == "run");
    let verbcheck = Verbcheck::try_parse()
        .unwrap_or_else(|error| if is_run { harness::refuse_flags(&error) } else { error.exit() });
    Status::of(verbcheck.command.run().map_err(|error| format!("{error:#}"))).into()
}
