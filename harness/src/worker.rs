//! A process that runs cases one after another, until the executor ends it.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::process;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use once_cell::sync::OnceCell;
use tracing::level_filters::LevelFilter;

use crate::registry::{Declaration, VARIANTS, Variant};
use crate::setting::SETTING;
use crate::wire::{self, Inbox, Reply, Request};
use crate::{check, recorder};

/// The first argument of a worker. Its standard input is a socket to the executor.
pub const ARGUMENT: &str = "--serve-as-worker";

/// The variable that sets how much tracing output is kept.
pub const LOG_LEVEL: &str = "VERBCHECK_LOG";

static EXECUTOR: OnceCell<Mutex<File>> = OnceCell::new();
static RUNNING: AtomicUsize = AtomicUsize::new(usize::MAX);

pub fn running_case() -> Option<String> {
    VARIANTS.get(RUNNING.load(Ordering::Relaxed)).map(Variant::name)
}

pub fn serve() -> io::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    // An oops names the process, which would otherwise be "exe".
    prctl::set_name(c"verbcheck")?;
    let socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    let mut inbox = Inbox::new(socket.try_clone()?);
    EXECUTOR.get_or_init(|| Mutex::new(socket));
    let level = std::env::var(LOG_LEVEL).ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::DEBUG);
    tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(level).without_time().with_target(false).init();

    while let Some(requests) = inbox.receive()? {
        for request in requests {
            match request {
                Request::Probe(flags) => {
                    reply(Reply::Probed(introspection::select(&flags).map(Box::new).map_err(|why| why.to_string())));
                }
                Request::Brief(setting) => _ = SETTING.set(*setting),
                Request::Run { variant } => run(variant),
            }
        }
    }
    Ok(())
}

fn run(variant: usize) {
    RUNNING.store(variant, Ordering::Relaxed);
    let (variant, start) = (&VARIANTS[variant], Instant::now());
    // The probe's calls are not the case's.
    verbs::take_called();
    let summary = recorder::run_case(
        |entry| reply(Reply::Recorded(entry)),
        || {
            let _guard = ForkGuard { worker: process::id() };
            let Declaration { needs, file, line, .. } = *variant.declaration;
            needs.iter().for_each(|&feature| check::require_at(feature, (file, line)));
            (variant.body)();
        },
    );
    // SAFETY: a null stream asks for all to be flushed. Providers print through C's buffers.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    reply(Reply::Done { summary, time: start.elapsed() });
}

fn reply(reply: Reply) {
    let socket = EXECUTOR.wait().lock().unwrap_or_else(PoisonError::into_inner);
    if wire::send(&*socket, &reply).is_err() {
        process::exit(1);
    }
}

/// Ends a child that a case forked and that unwinds out of the case, before it can pose as the worker.
struct ForkGuard {
    worker: u32,
}

impl Drop for ForkGuard {
    fn drop(&mut self) {
        if process::id() != self.worker {
            // SAFETY: `_exit` has no preconditions, and runs none of the parent's exit handlers.
            unsafe { libc::_exit(1) }
        }
    }
}
