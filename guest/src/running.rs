//! A guest from its boot to its end.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use crate::console::Console;
use crate::ending::{Ending, is_stale_breakpoint, stopped};
use crate::error::{Doing, Error};
use crate::streams::EndMarker;

/// For a kernel that prints for ever and never comes up.
const LONGEST_BOOT: Duration = Duration::from_secs(600);

/// Why a guest did not come up. Each has the end of its console.
pub(crate) enum BootFailure {
    Stopped(String),
    /// It hung, or the emulator erred, so another try may succeed.
    Stumbled(String),
}

/// A running machine. Dropping it kills QEMU, and so does the death of this process.
pub struct Guest {
    shared: Arc<Shared>,
    /// QEMU discards unread input once its socket is fully closed, so one handle outlives [`crate::Input`].
    _stdin: UnixStream,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// `None` once it has been reaped.
    qemu: Option<Child>,
    console: Console,
    is_ready: bool,
    ending: Option<Ending>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    fn wait_until(&self, is_done: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        self.changed.wait_while(self.lock(), |state| !is_done(state)).unwrap_or_else(PoisonError::into_inner)
    }

    /// Records the console until QEMU exits.
    fn follow_console(&self, mut console: UnixStream) {
        let mut chunk = [0; 4096];
        loop {
            match console.read(&mut chunk) {
                Ok(count @ 1..) => self.update(|state| state.console.append(&chunk[..count])),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => break,
            }
        }
        self.update(|state| {
            let status = state.qemu.take().and_then(|mut qemu| qemu.wait().ok());
            let ending = stopped(&state.console, status);
            state.ending.get_or_insert(ending);
        });
    }

    /// Answers `init.sh` until QEMU exits.
    fn follow_control(&self, control: &UnixStream, marker: &EndMarker) {
        for line in BufReader::new(control).lines().map_while(Result::ok) {
            if line == "ready" {
                self.update(|state| state.is_ready = true);
            } else if let Some(status) = line.strip_prefix("exit ").and_then(|status| status.parse().ok()) {
                self.update(|state| _ = state.ending.get_or_insert(Ending::Exited(status)));
                // Fails only if QEMU is gone, which ends the streams as well.
                writeln!(&mut &*control, "{}", marker.choose()).ok();
            }
        }
    }
}

impl Guest {
    pub(crate) fn spawn(mut qemu: Command, console: UnixStream, stdin: UnixStream) -> Result<Self, Error> {
        tracing::debug!("starting {qemu:?}");
        let shared = Arc::<Shared>::default();
        let (sender, spawned) = mpsc::channel();
        let watcher = Arc::clone(&shared);
        // QEMU is killed when the thread that spawned it ends, so that thread is the one that outlives it.
        thread::spawn(move || {
            let result = qemu.spawn().map(|child| watcher.lock().qemu = Some(child));
            drop(qemu);
            let is_running = result.is_ok();
            sender.send(result).ok();
            if is_running {
                watcher.follow_console(console);
            }
        });
        spawned.recv().expect("the thread reports before it ends").doing("start QEMU")?;
        Ok(Self { shared, _stdin: stdin })
    }

    /// Waits for as long as the console is never silent for `patience`.
    pub(crate) fn await_boot(
        &self,
        control: UnixStream,
        marker: EndMarker,
        patience: Duration,
    ) -> Result<(), BootFailure> {
        let watcher = Arc::clone(&self.shared);
        thread::spawn(move || watcher.follow_control(&control, &marker));
        let start = Instant::now();
        loop {
            let state = self.shared.lock();
            let printed = state.console.length();
            let is_silent =
                |state: &mut State| !state.is_ready && state.ending.is_none() && state.console.length() == printed;
            let waited = self.shared.changed.wait_timeout_while(state, patience, is_silent);
            let (state, wait) = waited.unwrap_or_else(PoisonError::into_inner);
            match &state.ending {
                _ if state.is_ready => return Ok(()),
                Some(Ending::QemuLost(words)) if is_stale_breakpoint(words) => {
                    return Err(BootFailure::Stumbled(words.clone()));
                }
                Some(Ending::Died(words) | Ending::QemuLost(words)) => return Err(BootFailure::Stopped(words.clone())),
                None if wait.timed_out() => {
                    return Err(BootFailure::Stumbled(format!("{}\n(silent for {patience:?})", state.console.tail())));
                }
                None if start.elapsed() < LONGEST_BOOT => {}
                _ => {
                    return Err(BootFailure::Stopped(format!(
                        "{}\n(not up after {:.0?})",
                        state.console.tail(),
                        start.elapsed()
                    )));
                }
            }
        }
    }

    /// Waits for the command or the machine to end. Output that is still unread stays readable until the guest is dropped.
    pub fn wait(&self) -> Ending {
        self.shared.wait_until(|state| state.ending.is_some()).ending.clone().expect("it was waited for")
    }

    /// The ending, if there is one yet.
    pub fn try_wait(&self) -> Option<Ending> {
        self.shared.lock().ending.clone()
    }

    /// What the kernel has printed on its console so far: errors and worse, but no WARNING.
    pub fn console(&self) -> String {
        self.shared.lock().console.text()
    }

    /// Stops the whole machine where it is, until [`Self::thaw`].
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    /// Lets a frozen machine go on.
    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// Whether QEMU is stopped, by [`Self::freeze`] or from outside. Its silence is then not the kernel's.
    pub fn is_frozen(&self) -> bool {
        let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        let state = |qemu: &Child| waitid(Id::Pid(Pid::from_raw(qemu.id().cast_signed())), flags);
        matches!(self.shared.lock().qemu.as_ref().map(state), Some(Ok(WaitStatus::Stopped(..))))
    }

    fn signal(&self, signal: Signal) {
        if let Some(qemu) = &self.shared.lock().qemu {
            // It has not been reaped, so the number is still its own.
            kill(Pid::from_raw(qemu.id().cast_signed()), signal).ok();
        }
    }

    /// Pulls the plug, and returns once QEMU is gone.
    pub fn kill(&self) {
        self.shared.update(|state| {
            state.ending.get_or_insert(Ending::Killed);
            if let Some(qemu) = &mut state.qemu {
                // Fails only if it has exited already.
                qemu.kill().ok();
            }
        });
        drop(self.shared.wait_until(|state| state.qemu.is_none()));
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.kill();
    }
}
