//! Runs this same command again in a SoftRoCE guest, and passes on what it prints.

use std::io::{self, Read, Write};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{env, thread};

use guest::{Config, Ending, Machine};

use super::{Options, Outcome};
use crate::Error;

const INSIDE: &str = "VERBCHECK_BENCH_IN_GUEST";
/// Each bench prints a line. A guest that is silent for this much longer than one should take has hung.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

pub(super) fn is_inside() -> bool {
    env::var_os(INSIDE).is_some()
}

pub(super) fn run(options: &Options) -> Result<Outcome, Error> {
    let (software, shares) = (options.software.clone(), options.report.iter().cloned().collect());
    let machine = Machine::prepare(Config { software, shares, ..Config::default() }).map_err(Error::refused)?;
    let mut command = Command::new(env::current_exe().map_err(Error::refused)?);
    let settings = env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"VERBCHECK_"));
    command.args(env::args_os().skip(1)).envs(settings).env(INSIDE, "1");
    let (guest, streams) = machine.start(&command).map_err(Error::refused)?;

    let (alive, signs_of_life) = mpsc::channel();
    let silence = LONGEST_SILENCE + options.seconds * 2 + Duration::from_secs(options.rounds.into());
    thread::scope(|scope| {
        let also_alive = alive.clone();
        scope.spawn(|| relay(streams.stdout, io::stdout(), alive));
        scope.spawn(|| relay(streams.stderr, io::stderr(), also_alive));
        loop {
            match signs_of_life.recv_timeout(silence) {
                Ok(()) => {}
                Err(RecvTimeoutError::Timeout) => guest.kill(),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
    });
    let trouble = match guest.wait() {
        Ending::Exited(0) => return Ok(Outcome::AsExpected),
        Ending::Exited(1) => return Ok(Outcome::Failed),
        Ending::Exited(2) => return Ok(Outcome::Untested),
        Ending::Exited(status) => format!("the bench ended in the guest with status {status}"),
        Ending::Died(last_words) => format!("the guest's kernel died:\n{last_words}"),
        Ending::Killed => format!("the guest hung, or was killed:\n{}", guest.console()),
    };
    eprintln!("error: {trouble}");
    Ok(Outcome::Failed)
}

/// Copies to the end, even when nobody reads any more, so that the guest still writes its report.
fn relay(mut from: impl Read, mut to: impl Write, alive: Sender<()>) {
    let mut chunk = [0; 4096];
    while let Ok(length @ 1..) = from.read(&mut chunk) {
        to.write_all(&chunk[..length]).ok();
        alive.send(()).ok();
    }
}
