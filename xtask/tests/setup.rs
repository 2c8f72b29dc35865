//! Set-up on a pretended machine, whose only programs are stubs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// What set-up did.
struct Outcome {
    succeeded: bool,
    said: String,
    /// The arguments of the real `apt-get install`, if it came to that.
    installed: Option<String>,
}

/// Sets up a machine that lacks pkg-config, the RDMA headers and QEMU, and has `programs` beside the other tools.
///
/// `plan` is what apt says that it would do.
fn set_up(programs: &[&str], plan: &str) -> Outcome {
    let machine = tempfile::tempdir().unwrap();
    let log = machine.path().join("installed");
    for name in ["cc", "rdma", "xz", "zstd", "env", "sudo"].iter().chain(programs) {
        let body = match *name {
            "env" | "sudo" => r#"shift; exec "$@""#,
            "apt-get" => r#"case "$*" in *--simulate*) echo "$PLAN" ;; *install*) echo "$*" >"$LOG" ;; esac"#,
            _ => "",
        };
        let path = machine.path().join(name);
        fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
    let output = xtask.arg("setup").env("PATH", machine.path()).env("PLAN", plan).env("LOG", &log).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    Outcome { succeeded: output.status.success(), said, installed: fs::read_to_string(log).ok() }
}

// One test, since a stub cannot be run while another thread's child holds it open for writing.
#[test]
fn set_up_installs_what_is_missing_and_spares_a_vendors_libraries() {
    let unknown = set_up(&[], "");
    assert!(!unknown.succeeded && unknown.said.contains("qemu-system-x86 (QEMU"), "{}", unknown.said);

    let debian = set_up(&["apt-get"], "");
    assert!(debian.succeeded && debian.said.contains("libibverbs-dev (libibverbs' headers)"), "{}", debian.said);
    let installed = debian.installed.unwrap();
    assert!(installed.contains("libibverbs-dev") && installed.contains("--no-remove"), "{installed}");
    assert!(!installed.contains("qemu"), "a guest unpacks its own: {installed}");

    let conflict = set_up(&["apt-get"], "Remv precious [1.0]");
    assert!(!conflict.succeeded && conflict.said.contains("would remove precious"), "{}", conflict.said);
    assert!(conflict.said.contains("install pkg-config"), "{}", conflict.said);
    assert_eq!(conflict.installed, None);

    let vendors = set_up(&["apt-get", "ofed_info"], "Inst pkg-config (1.8.1-1 Debian:12/stable [amd64])");
    let installed = vendors.installed.unwrap();
    assert!(!installed.contains("libibverbs-dev") && installed.contains("pkg-config"), "{installed}");

    let endangered =
        set_up(&["apt-get", "ofed_info"], "Inst libibverbs1 [58mlnx43-1] (44.0-2 Debian:12/stable [amd64])");
    assert!(!endangered.succeeded && endangered.said.contains("libibverbs1 over the vendor's"), "{}", endangered.said);
    assert_eq!(endangered.installed, None);
}
