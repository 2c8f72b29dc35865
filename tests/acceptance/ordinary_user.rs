//! The whole suite without privileges, on a NIC that somebody else is using.

use guest::{Config, Memlock, User};
use report::Verdict;

use crate::lab::Lab;

/// Enough to outlast the suite on a slow machine, at one a second.
const PINGS: usize = 2000;

/// Starts a connection that checks its own data. A slow reader of its output keeps it from taking the CPUs.
fn start_neighbour(lab: &mut Lab) {
    let options = format!("-a 192.0.2.1 -V -S 1024 -C {PINGS}");
    lab.succeed(&format!(
        "cd /dev/shm; set -o pipefail
        rping -s {options} >server.log 2>&1 &
        until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done
        rping -c -v {options} 2>client.log | tee pings | {{ until [ -e finish ]; do read -r; sleep 1; done; wc; }} >count &
        neighbour=$!
        until [ -s pings ] || [ -s client.log ]; do sleep 0.1; done"
    ));
}

#[test]
fn the_suite_is_green_and_disturbs_nobody() {
    let mut lab = Lab::boot(Config { user: User::Ordinary, memlock: Memlock::Kib(8 << 10), ..Config::default() });
    start_neighbour(&mut lab);

    let report = lab.suite("verbcheck run --strict");
    assert!(report.environment.kernel_log_unreadable.is_some());
    let with = |verdict| report.cases.iter().filter(move |case| case.verdict == verdict);
    assert!(with(Verdict::Pass).count() > report.cases.len() / 2, "most of the suite should run without privileges");
    assert!(with(Verdict::Skip).all(|case| !case.message.is_empty()), "a skip gave no reason");

    assert_eq!(lab.succeed("cat client.log server.log"), "", "the neighbour was disturbed, or ended early");
    let pings = lab.succeed("touch finish; wait $neighbour && grep -c 'ping data' pings");
    assert_eq!(pings.trim(), PINGS.to_string());
}
