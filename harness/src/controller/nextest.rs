//! nextest runs each case in a process of its own, so those processes take turns through file locks.

use std::fs::File;
use std::io;

/// Whether nextest started this process.
pub fn is_driving() -> bool {
    std::env::var_os("NEXTEST").is_some_and(|value| value == "1")
}

/// This process's claim on the machine. The locks are on the program and its folder, which leaves no files behind.
pub struct Turn {
    machine: File,
    inquiry: File,
}

impl Turn {
    /// Waits until a case can run beside others.
    pub fn shared() -> io::Result<Self> {
        let program = std::env::current_exe()?;
        let turn = Self { machine: File::open(&program)?, inquiry: File::open(program.parent().unwrap_or(&program))? };
        turn.machine.lock_shared()?;
        // Taken before any error, so that whoever waits for the inquiries cannot overlook ours.
        turn.inquiry.lock_shared()?;
        Ok(turn)
    }

    /// Waits until no other case runs, and keeps it so.
    pub fn take_machine(&self) -> io::Result<()> {
        self.machine.unlock()?;
        self.machine.lock()
    }

    /// Waits until the other processes that saw a kernel error have rerun their cases. No case may run afterwards.
    pub fn await_other_inquiries(&self) -> io::Result<()> {
        self.machine.unlock()?;
        self.inquiry.unlock()?;
        self.inquiry.lock()?;
        self.inquiry.unlock()
    }
}
