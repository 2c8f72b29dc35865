//! Runs that do not reach their end.

use std::fs;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use report::Verdict::*;

use super::*;
use crate::on_a_nic::Lab;

fn children(process: u32) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let lists = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().map(String::from).collect()
}

#[test]
fn ctrl_c_leaves_no_qemu_and_still_writes_the_report() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = specimens("--guest --test-threads 1 bystander stalls passes --report");
    let run = command.arg(folder.path()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    await_file(&folder.path().join("stalled"));
    let [qemu] = &children(run.id())[..] else { panic!("the run should have one child") };

    kill(Pid::from_raw(run.id() as i32), Signal::SIGINT).unwrap();
    let output = run.wait_with_output().unwrap();

    assert_eq!(output.status.code(), Some(2), "{}", text(&output));
    assert!(!Path::new("/proc").join(qemu).exists(), "QEMU is still there");
    let expected = [("kernel::bystander", Pass), ("kernel::stalls", NotRun), ("verdict::passes", NotRun)];
    assert_verdicts(&Report::load(folder.path()).unwrap(), &expected);
}

#[test]
fn trouble_with_qemu_is_not_the_kernels() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = specimens("--guest stalls --report");
    let run = command.arg(folder.path()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let signal_qemu = |signal| loop {
        let boots =
            |pid: &String| fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.contains("-initrd"));
        if let Some(qemu) = children(run.id()).into_iter().find(boots) {
            break kill(Pid::from_raw(qemu.parse().unwrap()), signal).unwrap();
        }
        std::thread::sleep(Duration::from_millis(10));
    };
    // From outside, this is a boot that hangs with an empty console.
    signal_qemu(Signal::SIGSTOP);
    await_file(&folder.path().join("stalled"));
    signal_qemu(Signal::SIGKILL);

    let output = run.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{}", text(&output));
    assert!(text(&output).contains("booted again") && text(&output).contains("SIGKILL"), "{}", text(&output));
    assert!(!Report::load(folder.path()).unwrap().has_misbehaved());
}

#[test]
fn a_run_resumes_after_its_machine_is_killed() {
    const RUN: &str = "--test-threads 1 bystander stalls passes";
    let mut lab = Lab::boot(guest::Config::default());
    let mut kill_while_stalled = |arguments: &str| {
        lab.begin(&format!("specimens {RUN} {arguments}"));
        await_file(&lab.path("twice/stalled"));
        lab.reboot();
        fs::remove_file(lab.path("twice/stalled")).unwrap();
        assert!(!lab.path("twice/report.json").exists());
        fs::read(lab.path("twice/journal.jsonl")).unwrap()
    };
    let after_first_death = kill_while_stalled("--report twice");
    kill_while_stalled("--report twice --resume");

    fs::create_dir(lab.path("once")).unwrap();
    fs::write(lab.path("once/journal.jsonl"), after_first_death).unwrap();
    fs::write(lab.path("once/release"), "").unwrap();
    assert!(lab.expect(2, &format!("specimens {RUN} --report once --resume --seed 9")).contains("had seed 1"));
    // A narrower filter drops nothing.
    let printed = lab.expect(0, "specimens stalls --report once --resume --show-output");
    assert!(printed.contains("in flight when the run was cut off: kernel::stalls"), "{printed}");
    assert!(!printed.contains("kernel::bystander"), "finished cases ran again:\n{printed}");
    let expected = [("kernel::bystander", Pass), ("kernel::stalls", Pass), ("verdict::passes", Pass)];
    assert_verdicts(&lab.report("once"), &expected);

    // The second time it had the machine to itself, so it is to blame, and is not tried again.
    lab.expect(1, &format!("specimens {RUN} --report twice --resume"));
    let expected = [("kernel::bystander", Pass), ("kernel::stalls", KernelError), ("verdict::passes", Pass)];
    assert_verdicts(&lab.report("twice"), &expected);
}
