//! The `verbcheck` command as a user meets it. Run with `cargo test --test cli`.

mod bench;
mod catalogue;
mod fabric;
mod list;
mod manual;
mod profile;
mod replay;
mod reports;

use std::ffi::OsStr;
use std::process::Command;

/// What a command left behind.
struct Finished {
    status: i32,
    stdout: String,
    stderr: String,
}

fn verbcheck<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Finished {
    let output = Command::new(env!("CARGO_BIN_EXE_verbcheck")).args(arguments).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Finished { status: output.status.code().unwrap(), stdout, stderr }
}
