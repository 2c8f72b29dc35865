//! Running other programs on the workspace.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is a folder of the workspace")
}

/// Cargo's output folder, in which this program is `PROFILE/xtask`.
pub fn target_directory() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("xtask must be run by cargo")?.to_owned())
}

/// A cargo command on the whole workspace, whichever of its folders the user is in.
pub fn cargo(subcommand: &str) -> Command {
    let mut cargo = Command::new("cargo");
    cargo.arg(subcommand).arg("--manifest-path").arg(workspace().join("Cargo.toml"));
    cargo
}

/// Shows a command and runs it.
pub fn run(command: &mut Command) -> Result<()> {
    let shown = show(command);
    eprintln!("$ {shown}");
    let status = command.status().with_context(|| format!("cannot run `{shown}`"))?;
    ensure!(status.success(), "`{shown}` failed ({status})");
    Ok(())
}

/// Runs a command quietly, for its standard output.
pub fn read(command: &mut Command) -> Result<String> {
    let shown = show(command);
    let output = command.env("LC_ALL", "C").output().with_context(|| format!("cannot run `{shown}`"))?;
    ensure!(output.status.success(), "`{shown}` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}

fn show(command: &Command) -> String {
    let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
    words.join(" ".as_ref()).to_string_lossy().into_owned()
}
