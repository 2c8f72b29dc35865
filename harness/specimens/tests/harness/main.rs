//! Runs the specimens in real guests, and looks at what a user would get.

mod interruption;
mod on_a_nic;
mod unfinished;
mod verdicts;

use std::path::Path;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use report::{CaseResult, Report, Verdict};

const SPECIMENS: &str = env!("CARGO_BIN_EXE_specimens");
const PROFILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/profile.toml");

/// The specimens with `arguments`, unaffected by the variables of whoever runs the tests.
fn specimens(arguments: &str) -> Command {
    let mut command = Command::new(SPECIMENS);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text == "NEXTEST" || (text.starts_with("VERBCHECK_") && !text.contains("CACHE")) {
            command.env_remove(name);
        }
    }
    command.args(["--profile", PROFILE]).args(arguments.split_whitespace());
    command
}

fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into()
}

fn case<'a>(report: &'a Report, name: &str) -> &'a CaseResult {
    report.cases.iter().find(|case| case.name == name).unwrap_or_else(|| panic!("{name} is not in the report"))
}

/// Asserts the verdict of every case whose name begins with each prefix.
#[track_caller]
fn assert_verdicts(report: &Report, expected: &[(&str, Verdict)]) {
    for (prefix, verdict) in expected {
        let is_meant = |case: &&CaseResult| case.name == *prefix || case.name.starts_with(&format!("{prefix}::"));
        let cases: Vec<_> = report.cases.iter().filter(is_meant).collect();
        assert!(!cases.is_empty(), "{prefix} is not in the report");
        cases.iter().for_each(|case| assert_eq!(case.verdict, *verdict, "{case:#?}"));
    }
}

#[track_caller]
fn await_file(path: &Path) {
    let start = Instant::now();
    while !path.exists() {
        assert!(start.elapsed() < Duration::from_secs(600), "{} never appeared", path.display());
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn names_hold_no_position_numbers_and_the_full_tier_is_ignored() {
    let listed = text(&specimens("--list --format terse passes::large").output().unwrap());
    let names = ["classic_api::size_1", "classic_api::size_4096", "wr_api::size_1", "wr_api::size_4096"];
    assert_eq!(listed, names.map(|name| format!("verdict::passes::large::{name}: test\n")).concat());
    assert_eq!(text(&specimens("--list --ignored").output().unwrap()), "verdict::sees_setting: test\n");
}

#[test]
fn mistakes_are_refused_before_a_guest_boots() {
    let folder = tempfile::tempdir().unwrap();
    let profile = std::fs::read_to_string(PROFILE).unwrap().replace("verdict::known", "verdict::knwon");
    std::fs::write(folder.path().join("typo.toml"), profile).unwrap();
    let mut with_typo = Command::new(SPECIMENS);
    with_typo.args(["--guest", "--profile", "typo.toml"]);
    for (mut command, cure) in [
        (with_typo, "`verdict::knwon` names no case"),
        (specimens("--guest verdict::fials"), "verdict::fails"),
        (specimens("--kernel 6.12"), "add `--guest`"),
        (specimens("--guest --report typo.toml"), "for --report"),
        (specimens("--guest --replay absent"), "for --replay"),
        (specimens("--guest --resume --report ."), "drop `--resume`"),
    ] {
        let output = command.current_dir(&folder).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{command:?}");
        assert!(text(&output).contains(cure) && !text(&output).contains("booting"), "{}", text(&output));
    }
}
