//! Chooses the device in a worker, since a broken driver can crash or hang the very first verb.

use std::io;
use std::time::{Duration, Instant};

use introspection::{DeviceFlags, Target};

use super::process::Process;
use super::{TICK, readable};
use crate::wire::{self, Reply, Request};

/// The inner error says why there is nothing to test. `on_tick` is called at least every second.
pub fn probe(
    flags: DeviceFlags,
    deadline: Duration,
    mut on_tick: impl FnMut() -> io::Result<()>,
) -> io::Result<Result<Target, String>> {
    let (mut worker, start) = (Process::spawn()?, Instant::now());
    worker.send(&wire::encode(&Request::Probe(flags))?);
    let mishap = loop {
        if readable([worker.socket()], TICK)?[0] {
            match worker.receive().map(|mut replies| replies.pop()) {
                Some(Some(Reply::Probed(target))) => return Ok(target.map(|target| *target)),
                Some(_) => {}
                None => break worker.end().to_owned(),
            }
        } else if start.elapsed() > deadline {
            break format!("did not answer within {} s", deadline.as_secs());
        }
        on_tick()?;
    };
    let advice = "look in the kernel log, pick another with --device-name, or raise --timeout-scale if it is just slow";
    Ok(Err(format!("the process that opens the device {mishap}; {advice}\n{}", worker.output()).trim_end().into()))
}
