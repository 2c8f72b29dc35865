//! Cases that harm the kernel, most of them without saying so. They skip outside a guest of ours.

use std::fs::{self, File};
use std::thread;
use std::time::Duration;

use harness::{check, conformance};
use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{ForkResult, fork, getppid, setpgid};

pub fn only_in_guest() {
    if std::env::var_os(guest::DISPOSABLE).is_none() {
        check::skip("it harms the kernel");
    }
    check::held();
}

/// Distribution kernels cannot be asked for a WARNING, so the log is given the line that one begins with.
fn warn(function: &str) {
    fs::write("/dev/kmsg", format!("<4>WARNING: CPU: 0 PID: 1 at drivers/specimen.c:1 {function}+0x10/0x20\n"))
        .unwrap();
}

fn panic_kernel() {
    fs::write("/proc/sysrq-trigger", "c").unwrap();
}

/// It does no harm, and is still running when another case does.
#[conformance(required)]
fn bystander(#[values(1, 2)] _copy: u32) {
    thread::sleep(Duration::from_secs(1));
    check::held();
}

/// It raises a WARNING.
#[conformance(required)]
fn warns() {
    only_in_guest();
    warn("specimen_warns");
}

/// It raises a WARNING that the profile pins.
#[conformance(required)]
fn known_warning() {
    only_in_guest();
    warn("specimen_known");
}

/// It raises a WARNING on its first run only.
#[conformance(required)]
fn flaky_warning() {
    only_in_guest();
    if is_first_run() {
        warn("specimen_flaky");
    }
}

/// It raises a WARNING just after it has ended, as a driver's deferred work may.
#[conformance(required)]
fn late_warning() {
    only_in_guest();
    // SAFETY: a worker has one thread, so its child may do anything.
    match unsafe { fork() }.unwrap() {
        // In a group of its own it outlives the worker.
        ForkResult::Parent { child } => setpgid(child, child).unwrap(),
        ForkResult::Child => {
            thread::sleep(Duration::from_millis(100));
            warn("specimen_late");
        }
    }
}

/// It kills the kernel.
#[conformance(required)]
fn dies() {
    only_in_guest();
    panic_kernel();
}

/// It kills the kernel, and says so.
#[conformance(required, kills_kernel = "it asks for a panic")]
fn known_death() {
    only_in_guest();
    panic_kernel();
}

/// It stops the executor, which from outside looks like a kernel that has hung.
#[conformance(required, alone)]
fn freezes() {
    only_in_guest();
    kill(getppid(), Signal::SIGSTOP).unwrap();
}

/// It freezes itself, so that not even SIGKILL ends it.
#[conformance(required, seconds = 15)]
fn cannot_be_killed() {
    only_in_guest();
    // SAFETY: each pointer is to a string that ends in NUL.
    let mounted = unsafe {
        libc::mount(c"none".as_ptr(), c"/sys/fs/cgroup".as_ptr(), c"cgroup".as_ptr(), 0, c"freezer".as_ptr().cast())
    };
    Errno::result(mounted).unwrap();
    fs::create_dir("/sys/fs/cgroup/specimen").unwrap();
    fs::write("/sys/fs/cgroup/specimen/cgroup.procs", "0").unwrap();
    fs::write("/sys/fs/cgroup/specimen/freezer.state", "FROZEN").unwrap();
}

/// It runs until the file `release` appears in the report's folder, having made the file `stalled` there.
#[conformance(required, seconds = 600)]
fn stalls() {
    stall();
}

/// On its first run only, it raises a WARNING, and then stalls likewise.
#[conformance(required, seconds = 600)]
fn warns_once_and_waits() {
    only_in_guest();
    if is_first_run() {
        warn("specimen_once");
        stall();
    }
}

/// Its device writes where the IOMMU does not let it.
#[conformance(required)]
fn strays_in_dma() {
    only_in_guest();
    fs::write("/dev/kmsg", "<3>DMAR: [DMA Write NO_PASID] Request device [3b:00.0] fault addr 0x1000\n").unwrap();
}

fn is_first_run() -> bool {
    let folder = harness::setting().report_dir.clone().unwrap_or_else(std::env::temp_dir);
    File::create_new(folder.join("has-warned")).is_ok()
}

pub fn stall() {
    let Some(folder) = &harness::setting().report_dir else { check::skip("it needs --report") };
    File::create(folder.join("stalled")).unwrap();
    while !folder.join("release").exists() {
        thread::sleep(Duration::from_millis(100));
    }
    check::held();
}
