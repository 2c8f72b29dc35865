//! `cargo xtask softroce` and `cargo xtask test`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use guest::{Config, KernelChoice, Machine, Software};

use crate::process::{cargo, run, target_directory};
use crate::setup::{self, Purpose};

/// The kernels on which rxe's profile was measured.
const KERNELS: [&str; 2] = ["6.1", "6.12"];

pub fn softroce(args: &[OsString]) -> Result<ExitCode> {
    setup::ensure(Purpose::Guest)?;
    // A build that fails must not look like a device that does.
    run(&mut cargo("build"))?;
    // In place of this process, so that Ctrl-C and the exit status are the suite's own.
    Err(suite_in_guest().args(args).exec()).context("cannot run cargo")
}

pub fn test() -> Result<()> {
    setup::ensure(Purpose::Test)?;
    let kernels = offered_kernels()?;
    // The root package's default test is the suite, which needs a device, so its others are named.
    run(cargo("test").args(["--workspace", "--exclude", "verbcheck", "--no-fail-fast"]))?;
    run(cargo("test").args(["--test", "cli", "--test", "acceptance", "--no-fail-fast"]))?;

    let reports = target_directory()?.join("reports");
    for kernel in &kernels {
        run(suite_in_guest().args(["--strict", "--kernel", kernel, "--report"]).arg(reports.join(kernel)))?;
    }
    if kernels.is_empty() {
        run(suite_in_guest().args(["--strict", "--report"]).arg(reports.join("default")))?;
    }
    crate::fabric::test()
}

fn suite_in_guest() -> Command {
    let mut command = cargo("run");
    command.args(["--quiet", "--", "run", "--guest"]);
    command
}

/// Downloads those of [`KERNELS`] that the distribution has.
fn offered_kernels() -> Result<Vec<&'static str>> {
    let mut offered = Vec::new();
    for series in KERNELS {
        let software = Software { kernel: Some(KernelChoice::Series(series.to_owned())), ..Software::default() };
        match Machine::prepare(Config { software, ..Config::default() }) {
            Ok(_) => offered.push(series),
            Err(guest::Error::KernelNotOffered { offered, .. }) => {
                eprintln!("warning: the suite will not run on Linux {series}: this distribution offers {offered}");
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(offered)
}
