//! How a guest ends, and whether its kernel or QEMU is the cause.

use std::process::ExitStatus;

use crate::console::Console;

/// What QEMU prints when a signal makes it quit, which it does with status 0.
const SIGNALLED: &str = "terminating on signal";

/// How a guest's command came to an end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With this status, which is 128 plus the number of the signal if one killed it.
    Exited(u8),
    /// The machine stopped first. This is the oops or panic in full, or else the end of the console.
    Died(String),
    /// By [`Guest::kill`].
    Killed,
    /// QEMU was killed from outside, or failed, under a kernel that had done no wrong. This says how.
    QemuLost(String),
}

/// The kernel puts an `int3` in the place of an instruction while it changes that, and an emulated CPU may meet it after
/// it has gone. The oops then shows other code than `cc` before the program counter.
pub fn is_stale_breakpoint(oops: &str) -> bool {
    let code = oops.lines().find_map(|line| line.split_once("Code: ")?.1.split_once(" <"));
    oops.lines().next().is_some_and(|line| line.contains(" int3: "))
        && code.is_some_and(|(before, _)| !before.ends_with("cc"))
}

/// What it means that QEMU has exited.
pub fn stopped(console: &Console, status: Option<ExitStatus>) -> Ending {
    let tail = console.tail();
    let with_tail = |what: &str| format!("{tail}\n{what}").trim_start().to_owned();
    match (console.last_words(), status.filter(|status| !status.success())) {
        (Some(oops), _) if is_stale_breakpoint(&oops) => {
            Ending::QemuLost(format!("{oops}\nQEMU ran code that the kernel had already replaced"))
        }
        (Some(oops), _) => Ending::Died(oops),
        (None, Some(status)) => Ending::QemuLost(with_tail(&format!("QEMU ended with {status}"))),
        (None, None) if tail.contains(SIGNALLED) => Ending::QemuLost(with_tail("QEMU was told to quit")),
        // A reboot or a triple fault.
        (None, None) => Ending::Died(with_tail("QEMU stopped")),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn is_the_kernels(printed: &str, wait_status: i32) -> bool {
        let mut console = Console::default();
        console.append(printed.as_bytes());
        matches!(stopped(&console, Some(ExitStatus::from_raw(wait_status))), Ending::Died(_))
    }

    #[test]
    fn only_what_the_kernel_did_is_laid_at_its_door() {
        assert!(is_the_kernels("[ 1.2] Oops: 0000 [#1] SMP", 0));
        assert!(is_the_kernels("", 0));
        assert!(is_the_kernels("[ 1.2] Oops: int3: 0000 [#1] SMP\n[ 1.2] Code: 5d c3 cc <cc> cc", 0));
        assert!(!is_the_kernels("[ 1.2] Oops: int3: 0000 [#1] SMP\n[ 1.2] Code: 24 00 eb <09> 5b", 0));
        assert!(!is_the_kernels("", 9));
        assert!(!is_the_kernels("qemu-system-x86_64: terminating on signal 15 from pid 1", 0));
    }
}
