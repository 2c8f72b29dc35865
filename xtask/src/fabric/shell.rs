//! A root shell on one host of a rack.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use guest::rack::Host;
use guest::{Input, Streams};

/// Several times what the longest scenario takes. It only keeps a hang from lasting for ever.
pub const DEADLINE: Duration = Duration::from_secs(400);

const STATUS_LINE: &str = "shell status: ";

pub struct Shell {
    pub host: Host,
    input: RefCell<Input>,
    lines: Receiver<String>,
}

/// What a command left behind. The text is its standard output and error together.
pub struct Finished {
    pub status: u8,
    pub text: String,
}

impl Shell {
    /// Takes over a host whose command is bash.
    pub fn new(host: Host, streams: Streams) -> Result<Self> {
        let (sender, lines) = channel();
        let output = BufReader::new(streams.stdout).split(b'\n').map_while(Result::ok);
        let mut output = output.map(|line| String::from_utf8_lossy(&line).into_owned());
        thread::spawn(move || output.try_for_each(|line| sender.send(line)));
        let mut input = streams.stdin;
        // With job control each job has a process group and heeds SIGINT, as at a terminal.
        writeln!(input, "exec 2>/dev/null; set -m; PATH=$PATH:/usr/sbin:/sbin")?;
        Ok(Self { host, input: input.into(), lines })
    }

    pub fn run(&self, command: &str) -> Result<Finished> {
        let name = &self.host.name;
        writeln!(self.input.borrow_mut(), "{{ {command}\n}} </dev/null 2>&1; printf '\\n{STATUS_LINE}%s\\n' $?")
            .with_context(|| format!("host {name} is gone"))?;
        let (deadline, mut lines) = (Instant::now() + DEADLINE, Vec::new());
        loop {
            let line = match self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) => line,
                Err(RecvTimeoutError::Timeout) => {
                    // Its shell is of no more use, and later scenarios must not wait for it too.
                    self.host.guest.kill();
                    bail!("`{command}` on host {name} had not ended after {DEADLINE:?}");
                }
                Err(RecvTimeoutError::Disconnected) => {
                    bail!("host {name} ended during `{command}`: {:?}", self.host.guest.wait())
                }
            };
            match line.strip_prefix(STATUS_LINE) {
                Some(status) => return Ok(Finished { status: status.parse()?, text: lines.join("\n").trim().into() }),
                None => lines.push(line),
            }
        }
    }

    /// What a command that must succeed printed.
    pub fn succeed(&self, command: &str) -> Result<String> {
        let Finished { status, text } = self.run(command)?;
        ensure!(status == 0, "`{command}` on host {} ended with {status}:\n{text}", self.host.name);
        Ok(text)
    }
}
