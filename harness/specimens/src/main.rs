//! Cases that misbehave on purpose, to test the harness. Run them with `--guest --profile profile.toml`.

mod device;
mod kernel;
mod process;
mod verdict;

use std::process::ExitCode;

fn main() -> ExitCode {
    harness::main(harness::Launcher::Program(&[]))
}
