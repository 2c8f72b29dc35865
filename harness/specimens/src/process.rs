//! Cases that harm their process, or care who runs beside them.

use std::fs::File;
use std::process::Command;
use std::thread;
use std::time::Duration;

use harness::{check, conformance};
use nix::sys::signal::{Signal, raise};

/// It fails a check, and then crashes.
#[conformance(required)]
fn crashes() {
    check::fail("before the crash", 1, 2);
    // The standard library's handler takes the first, finds no stack overflow, and steps aside.
    (0..2).for_each(|_| raise(Signal::SIGSEGV).unwrap());
}

/// It exits as if all were well, and leaves a child behind.
#[conformance(required)]
fn exits() {
    check::held();
    drop(Command::new("sleep").arg("600").spawn());
    std::process::exit(0);
}

/// It forks a child that never ends, and waits.
#[conformance(required, seconds = 600)]
fn forks_and_waits() {
    // SAFETY: a worker has one thread, so its child may do anything.
    if unsafe { nix::unistd::fork() }.unwrap().is_child() {
        nix::sys::prctl::set_name(c"forked-child").unwrap();
        loop {
            thread::park();
        }
    }
    crate::kernel::stall();
}

/// It panics.
#[conformance(convention)]
fn panics() {
    panic!("a bug in the case");
}

/// It never ends.
#[conformance(required, seconds = 2)]
fn hangs() {
    loop {
        thread::park();
    }
}

/// A file that cases lock to show that they are running.
fn presence() -> File {
    File::create(std::env::temp_dir().join("verbcheck-specimen-presence")).unwrap()
}

/// It takes a while, and passes.
#[conformance(required)]
fn lingers(#[values(1, 2, 3, 4, 5, 6)] _copy: u32) {
    let presence = presence();
    assert!(presence.try_lock_shared().is_ok(), "it ran beside a case that asked to be alone");
    thread::sleep(Duration::from_millis(300));
    check::held();
}

/// It passes if no case lingers beside it.
#[conformance(required, alone)]
fn is_alone() {
    let presence = presence();
    assert!(presence.try_lock().is_ok(), "it ran beside another case");
    thread::sleep(Duration::from_millis(300));
    check::held();
}

/// It passes, where it may run at all.
#[conformance(required, exhausts = "it says so")]
fn exhausts() {
    check::held();
}
