//! Finds WARNINGs, BUGs and oopses in kernel messages.

use report::{KernelError, Severity};

const MAX_LINES: usize = 150;
const CUT_HERE: &str = "------------[ cut here ]";

/// How the first line of each kind of report begins, on x86, Arm and POWER.
const HEADLINES: [(&str, Severity); 14] = [
    ("WARNING: ", Severity::Warning),
    ("UBSAN: ", Severity::Warning),
    ("BUG: kernel NULL pointer", Severity::Fatal),
    ("BUG: unable to handle", Severity::Fatal),
    ("BUG: ", Severity::Warning),
    ("BUG ", Severity::Warning),
    ("watchdog: BUG: ", Severity::Warning),
    ("kernel BUG at ", Severity::Fatal),
    ("Oops", Severity::Fatal),
    ("general protection fault", Severity::Fatal),
    ("divide error: ", Severity::Fatal),
    ("Unable to handle kernel ", Severity::Fatal),
    ("Internal error: ", Severity::Fatal),
    ("Kernel panic - ", Severity::Fatal),
];

fn severity(message: &str) -> Option<Severity> {
    HEADLINES.iter().find(|(start, _)| message.starts_with(start)).map(|(_, severity)| *severity)
}

/// Whether an error report begins with this message.
pub fn is_headline(message: &str) -> bool {
    severity(message).is_some()
}

/// The distinct errors in `log`, which may have the console's time stamps.
pub fn find_all(log: &str) -> Vec<KernelError> {
    let lines: Vec<_> = log.lines().map(without_stamps).collect();
    let mut headlines = Vec::new();
    for (at, severity) in lines.iter().enumerate().filter_map(|(at, line)| Some((at, severity(line)?))) {
        // The message of a WARN stands between the cut and the headline.
        let after_previous = headlines.last().map_or(0, |(_, previous, _)| previous + 1);
        let cut = (at.saturating_sub(4).max(after_previous)..at).rfind(|&line| lines[line].starts_with(CUT_HERE));
        headlines.push((cut.unwrap_or(at), at, severity));
        // Whatever follows an oops comes of it.
        if severity == Severity::Fatal {
            break;
        }
    }
    let ends = headlines.iter().skip(1).map(|(start, ..)| *start).chain([lines.len()]);
    let mut errors = Vec::<KernelError>::new();
    for (&(start, at, severity), end) in headlines.iter().zip(ends) {
        let error = KernelError {
            headline: lines[at].into(),
            severity,
            function: function(&lines[at..end]),
            log: lines[start..end.min(start + MAX_LINES)].join("\n"),
        };
        if !errors.iter().any(|earlier| is_same(earlier, &error) && earlier.severity == severity) {
            errors.push(error);
        }
    }
    errors
}

/// Whether two reports seem to be of one fault. Their headlines hold process ids, so those cannot tell.
pub fn is_same(a: &KernelError, b: &KernelError) -> bool {
    a.function == b.function
}

/// An error for a machine that went down and left no report.
pub fn unexplained(headline: &str, last_words: &str) -> KernelError {
    let lines: Vec<_> = last_words.lines().collect();
    let log = [&[headline], &lines[lines.len().saturating_sub(30)..]].concat().join("\n");
    KernelError { headline: headline.into(), severity: Severity::Fatal, function: None, log }
}

/// Takes off `[   12.345678]` and the `[ T123]` of `CONFIG_PRINTK_CALLER`.
fn without_stamps(mut line: &str) -> &str {
    let is_stamp = |text: &str| text.trim_start_matches([' ', 'T', 'C']).parse::<f64>().is_ok();
    while let Some((stamp, rest)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        && is_stamp(stamp)
    {
        line = rest.strip_prefix(' ').unwrap_or(rest);
    }
    line.trim_end()
}

/// The function in the headline, or else the one at the program counter, or else the first in the call trace.
fn function(report: &[&str]) -> Option<String> {
    let counters = report.iter().filter(|line| ["RIP: ", "pc : ", "NIP "].iter().any(|name| line.starts_with(name)));
    let is_reporting = |name: &&str| ["dump_", "show_stack", "panic", "vpanic"].iter().any(|it| name.starts_with(it));
    let trace = report.iter().filter(|line| !line.trim_start().starts_with('?'));
    let names = report.iter().take(1).chain(counters).chain(trace).filter_map(|line| symbol(line));
    names.into_iter().find(|name| !is_reporting(name)).map(String::from)
}

/// The name in `name.isra.0+0x1b/0x90`, without the compiler's suffix.
fn symbol(line: &str) -> Option<&str> {
    line.split_once("+0x")?.0.rsplit([' ', ':']).next()?.split('.').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(log: &str) -> Vec<(Severity, String)> {
        find_all(log).into_iter().map(|error| (error.severity, error.function.unwrap_or_default())).collect()
    }

    #[test]
    fn an_oops_and_its_panic_are_one_error_at_the_program_counter() {
        let log = "[   21.100000] BUG: kernel NULL pointer dereference, address: 0000000000000070\r\n\
            [   21.100001] Oops: 0000 [#1] PREEMPT SMP NOPTI\r\n\
            [   21.100002][  T77] RIP: 0010:rxe_invalidate_mw+0x6b/0x130 [rdma_rxe]\r\n\
            [   21.100003]  rxe_requester+0x5/0x10\r\n\
            [   21.100004] Kernel panic - not syncing: Fatal exception\r\n";
        assert_eq!(found(log), [(Severity::Fatal, "rxe_invalidate_mw".into())]);
    }

    #[test]
    fn each_warning_keeps_its_own_message_and_repeats_fold() {
        let warning = |message, function| {
            format!("{CUT_HERE}---\n{message}\nWARNING: CPU: 1 PID: 9 at a/b.c:25 {function}+0xba/0x110\n more\n")
        };
        let log = warning("one", "first.isra.0") + &warning("two", "second") + &warning("one", "first");
        assert_eq!(found(&log), [(Severity::Warning, "first".into()), (Severity::Warning, "second".into())]);
        assert!(find_all(&log)[1].log.contains("two") && !find_all(&log)[0].log.contains("two"));
    }

    #[test]
    fn other_architectures_and_sanitisers_name_their_function() {
        let arm = "Unable to handle kernel paging request at virtual address 8\npc : mlx5_poll+0x1c/0x40 [mlx5_ib]";
        assert_eq!(found(arm), [(Severity::Fatal, "mlx5_poll".into())]);
        let kasan = "BUG: KASAN: slab-use-after-free in rxe_mr_copy+0x10/0x20 [rdma_rxe]";
        assert_eq!(found(kasan), [(Severity::Warning, "rxe_mr_copy".into())]);
    }

    #[test]
    fn chatter_is_no_error() {
        let log = "infiniband rxe0: WARNING: speed is unknown, defaulting to 1000\nDEBUG: on\n[drm] BUG: none";
        assert_eq!(found(log), []);
    }
}
