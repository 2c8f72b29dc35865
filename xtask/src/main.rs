//! Set-up and chores. It links no RDMA library, so that it builds on a bare machine.

mod in_guest;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Set-up and chores")]
enum Task {
    /// Run any command in a SoftRoCE guest
    Guest(in_guest::Args),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Guest(args) => in_guest::run(args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
