//! Cases that end in good order, each for another verdict.

use std::sync::atomic::{AtomicU32, Ordering};

use harness::{check, conformance};

#[derive(Clone, Copy)]
enum Api {
    Classic,
    Wr,
}

/// Every variant passes, and what it prints is not shown.
#[conformance(required, replaces = "Suite.Test")]
#[case::small(1)]
#[case::large(2)]
fn passes(#[case] _scale: u32, #[values(Api::Classic, Api::Wr)] _api: Api, #[values(1, 4096)] _size: u32) {
    eprintln!("noise from a pass");
    check::held();
}

/// A WRITE <b>succeeds</b>.
#[conformance(required)]
fn fails() {
    eprintln!("noise from a failure");
    tracing::debug!("trace of a failure");
    check::attach("fails.txt", "evidence");
    check::step("control", || check::fail_with_detail("WRITE status", "SUCCESS", "REM_ACCESS_ERR", "at offset 7"));
}

/// It fails on its second run in a process.
#[conformance(required)]
fn fails_now_and_then() {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    if RUNS.fetch_add(1, Ordering::Relaxed) == 1 { check::fail("luck", "good", "bad") } else { check::held() }
}

/// It breaks a convention.
#[conformance(convention)]
fn differs() {
    check::fail("errno", "EINVAL", "ENOMEM");
}

/// It fails as the profile says.
#[conformance(required)]
fn known() {
    assert!(check::is_excused("status", "SUCCESS", "WR_FLUSH_ERR"));
    assert!(!check::is_excused("status", "SUCCESS", "GENERAL_ERR"));
    check::fail("status", "SUCCESS", "WR_FLUSH_ERR");
}

/// It passes, although the profile says that it fails.
#[conformance(required)]
fn fixed() {
    check::held();
}

/// It skips itself.
#[conformance(required)]
fn skips() {
    check::skip("it has its reasons");
}

/// It needs what the profile rules out.
#[conformance(required, needs = [Srq])]
fn lacks_feature() {
    check::held();
}

/// It needs what the profile expects and SoftRoCE lacks.
#[conformance(convention, needs = [CompletionTimestamp])]
fn lost_feature() {
    check::held();
}

/// It checks nothing.
#[conformance(required)]
fn checks_nothing() {}

/// It passes if it is given the seed 7 and the full tier.
#[conformance(required, tier = full)]
fn sees_setting() {
    let setting = harness::setting();
    assert_eq!((setting.seed, setting.tier), (7, harness::Tier::Full));
    check::held();
}
