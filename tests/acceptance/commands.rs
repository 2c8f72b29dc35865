//! The documented ways to start the suite.

use std::process::Command;

use guest::Config;
use report::{Report, Verdict};

use crate::lab::{Lab, as_typed};

/// A few quick cases that move data.
pub const FILTER: &str = "rdma::atomics::equal_word_is_swapped";

#[track_caller]
pub fn assert_passed_on(report: &Report, device: &str, mtu: u32) {
    assert!(!report.cases.is_empty() && report.cases.iter().all(|case| case.verdict == Verdict::Pass), "{report:?}");
    assert_eq!((report.environment.device.as_str(), report.environment.mtu), (device, mtu));
}

#[test]
fn cargo_test_and_nextest_run_the_suite() {
    // On the host, since compiling under emulation would take an hour.
    let built = as_typed(Command::new("cargo").args(["test", "--no-run"]).env_clear()).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let mut lab = Lab::boot(Config::default());

    let report = lab.suite(&format!("cargo test -- --mtu 1024 --ipv4-only --device-name rxe0 {FILTER}"));
    assert_passed_on(&report, "rxe0", 1024);
    assert!(report.environment.address.contains("192.0.2.1"), "{}", report.environment.address);

    let count = report.cases.len();
    let printed = lab.succeed(&format!("VERBCHECK_MTU=1024 cargo nextest run {FILTER}"));
    assert!(printed.contains(&format!("{count} tests run: {count} passed")), "{printed}");
}

#[test]
fn the_binary_takes_the_flags_of_rdma_unit_test() {
    let mut lab = Lab::boot(Config::default());
    let report = lab.suite(&format!("verbcheck run --verbs_mtu=1024 --ipv4_only {FILTER}"));
    assert_passed_on(&report, "rxe0", 1024);
    assert!(report.environment.address.contains("192.0.2.1"), "{}", report.environment.address);
}

#[test]
fn a_renamed_device_on_an_ordinary_link_needs_no_flags() {
    let mut lab = Lab::boot(Config { link_mtu: 1500, ..Config::default() });
    lab.succeed("rdma dev set rxe0 name rocep1s0f0");
    let report = lab.suite(&format!("verbcheck run {FILTER}"));
    assert_passed_on(&report, "rocep1s0f0", 1024);
    assert_eq!(report.environment.profile, "rxe");
}
