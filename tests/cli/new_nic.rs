//! A newcomer's first hour with a NIC, in one SoftRoCE guest: the doctor, then a recorded profile.

use std::io::read_to_string;
use std::process::Command;

use guest::{Config, Ending, Machine, Streams};
use introspection::Profile;

/// `expect STATUS TEXT ARGUMENTS...` runs verbcheck, which must exit with STATUS and print TEXT.
/// `mend ARGUMENTS...` runs the first command that the doctor gives, until a run with those flags can start.
const HELPERS: &str = r#"
    exec 2>&1
    cd "$(mktemp -d)"
    expect() {
        status=$1 text=$2; shift 2
        "$VERBCHECK" "$@" > printed 2>&1 && got=0 || got=$?
        [ "$got" = "$status" ] && grep -qF -- "$text" printed && return
        echo "verbcheck $*: wanted status $status and '$text', got $got:"; cat printed; exit 1
    }
    eventually() {
        for _ in $(seq 60); do (expect "$@") > /dev/null && return; sleep 0.5; done
        expect "$@"
    }
    mend() {
        sh -ec "$(sed -n 's/^  \$ sudo //p' printed | head -n 1)"
        eventually 0 'The suite can run' doctor "$@"
    }
"#;

/// Each fault is made for real, and mended with the very command that the doctor prints.
const DOCTOR: &str = r#"
    expect 0 'loopback works by GID 1 (192.0.2.1, RoCE v2)' doctor
    expect 0 '"profile": "rxe"' doctor --json
    expect 2 'one of those present (rxe0)' run --device-name mlx5_0

    ip link set dev dummy0 mtu 1500
    eventually 2 'above the active MTU' doctor --mtu 4096
    mend --mtu 4096

    ip address flush dev dummy0 scope global
    eventually 2 'no GID that is an IPv4 address' doctor --ipv4-only
    mend --ipv4-only

    ip link set dev dummy0 down
    eventually 2 'rxe0 port 1 is down' doctor
    mend --ipv4-only

    mv /etc/libibverbs.d/rxe.driver .
    expect 2 'no provider library for rxe0' doctor
    mv rxe.driver /etc/libibverbs.d
"#;

const RECORDING: &str = r#"
    expect 1 'expected' run --profile generic --strict --report first "$FAULTY"
    "$VERBCHECK" profile record first/report.json > nic.toml
    expect 0 'known' run --profile nic.toml --strict "$FAULTY"

    sed 's/observed = "/&not /; s/^    "[^:]*",$/    "other",/' nic.toml > other-symptom.toml
    expect 1 'expected' run --profile other-symptom.toml --strict "$FAULTY"

    sed 's/^\[features\]$/&\nwallclock_timestamp = true/' nic.toml > more-features.toml
    expect 1 'which the device has lost' run --profile more-features.toml --strict "$FAULTY"
"#;

/// A filter for cases that fail on every rxe, harmlessly and every time.
fn faulty_cases() -> String {
    let rxe = Profile::open("rxe").unwrap();
    let fault = rxe.deviations().find(|it| it.id == "wr-sge-list-length").expect("rxe has this fault");
    fault.cases[0].as_str().split('*').next().unwrap().into()
}

#[test]
fn the_doctors_cures_work_and_a_recorded_profile_holds_the_nic_to_its_first_run() {
    let mut command = Command::new("sh");
    command.args(["-ec", &[HELPERS, DOCTOR, RECORDING].concat()]);
    command.env("VERBCHECK", env!("CARGO_BIN_EXE_verbcheck")).env("FAULTY", faulty_cases());
    let (guest, Streams { stdout, .. }) = Machine::prepare(Config::default()).unwrap().start(&command).unwrap();
    let printed = read_to_string(stdout).unwrap();
    assert_eq!(guest.wait(), Ending::Exited(0), "{printed}");
}
