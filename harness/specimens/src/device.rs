//! Cases that take the device's link down, or need it up.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use harness::{check, conformance};

use crate::kernel::only_in_guest;

/// It takes the link down, and passes.
#[conformance(required)]
fn cuts_the_link() {
    only_in_guest();
    assert!(Command::new("/sbin/ip").args(["link", "set", "dummy0", "down"]).status().unwrap().success());
}

/// It takes a while, and fails if the link is down by then.
#[conformance(required)]
fn needs_the_link() {
    only_in_guest();
    thread::sleep(Duration::from_secs(3));
    if fs::read_to_string("/sys/class/net/dummy0/operstate").unwrap().trim() == "down" {
        check::fail("status", "SUCCESS", "RETRY_EXC_ERR");
    }
}
