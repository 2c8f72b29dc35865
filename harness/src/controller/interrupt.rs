//! Ctrl-C and its kin end a run in good order.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use once_cell::sync::Lazy;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::Error;

static INTERRUPTED: Lazy<Arc<AtomicBool>> = Lazy::new(Arc::default);

pub fn catch() -> io::Result<()> {
    // Under nohup, a lost terminal must not end the run.
    let has_terminal = io::IsTerminal::is_terminal(&io::stdout());
    for signal in [SIGINT, SIGTERM].into_iter().chain(has_terminal.then_some(SIGHUP)) {
        signal_hook::flag::register(signal, INTERRUPTED.clone())?;
    }
    Ok(())
}

pub fn check() -> Result<(), Error> {
    if INTERRUPTED.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
}
