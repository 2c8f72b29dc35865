//! A shell on a machine with an RDMA device.

use std::env;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::Command;

use guest::{Config, Guest, Input, Machine, Output};
use report::Report;

pub const VERBCHECK: &str = env!("CARGO_BIN_EXE_verbcheck");

/// Where [`Lab::suite`] has its report written, in the guest.
const REPORT: &str = "/dev/shm/report";

const STATUS_LINE: &str = "shell status: ";

pub struct Lab {
    guest: Guest,
    input: Input,
    output: Lines<BufReader<Output>>,
}

/// What a command left behind. The text is its standard output and error together.
pub struct Finished {
    pub status: u8,
    pub text: String,
}

/// Gives a command what a user's shell would have, and none of what cargo adds for a test.
pub fn as_typed(command: &mut Command) -> &mut Command {
    let kept = ["CARGO_HOME", "CARGO_TARGET_DIR", "HOME", "RUSTFLAGS", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"];
    let variables = env::vars_os().filter(|(name, _)| kept.iter().any(|kept| name == kept));
    let installed = Path::new(VERBCHECK).parent().unwrap().to_owned();
    let path = env::var_os("PATH").unwrap();
    let folders = [installed].into_iter().chain(env::split_paths(&path)).chain(["/usr/sbin".into()]);
    command.envs(variables).env("PATH", env::join_paths(folders).unwrap())
}

impl Lab {
    pub fn boot(config: Config) -> Self {
        let mut shell = Command::new("bash");
        // Nobody would restart this machine, so the suite must treat it as it would a real one.
        as_typed(&mut shell).env_remove(guest::DISPOSABLE);
        let (guest, streams) = Machine::prepare(config).unwrap().start(&shell).unwrap();
        Self { guest, input: streams.stdin, output: BufReader::new(streams.stdout).lines() }
    }

    #[track_caller]
    pub fn run(&mut self, command: &str) -> Finished {
        writeln!(self.input, "{{ {command}\n}} </dev/null 2>&1; printf '\\n{STATUS_LINE}%s\\n' $?").unwrap();
        let mut lines = Vec::new();
        for line in self.output.by_ref().map(Result::unwrap) {
            if let Some(status) = line.strip_prefix(STATUS_LINE) {
                return Finished { status: status.parse().unwrap(), text: lines.join("\n") };
            }
            lines.push(line);
        }
        panic!("`{command}` ended the guest: {:?}\n{}", self.guest.wait(), lines.join("\n"));
    }

    /// What a command that must succeed printed.
    #[track_caller]
    pub fn succeed(&mut self, command: &str) -> String {
        let Finished { status, text } = self.run(command);
        assert_eq!(status, 0, "`{command}` printed:\n{text}");
        text
    }

    /// The report of a run of the suite that must be green.
    #[track_caller]
    pub fn suite(&mut self, command: &str) -> Report {
        self.succeed(&format!("rm -rf {REPORT}; VERBCHECK_REPORT={REPORT} {command}"));
        serde_json::from_str(&self.succeed(&format!("cat {REPORT}/report.json"))).unwrap()
    }
}
