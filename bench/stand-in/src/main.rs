//! Streams requests at the stand-in for a moment, and prints how many. `cargo xtask instructions` counts what it runs.

use std::time::Duration;

use bench::engine::Workload;
use bench::loopback::Pair;
use bench::{Op, PostApi, Transport, Tuning};
use clap::Parser;
use verbcheck_stand_in::{Fault, with_device};

/// After the last send, the receiver polls in vain until valgrind switches threads. This is long enough to dwarf that.
const DURATION: Duration = Duration::from_secs(3);

#[derive(Parser)]
struct Arguments {
    op: Op,
    post_api: PostApi,
    batch: u32,
}

fn main() -> anyhow::Result<()> {
    let Arguments { op, post_api, batch } = Arguments::parse();
    let usual = Workload::bandwidth(op, Transport::Rc, if op.is_atomic() { 8 } else { 64 });
    let workload = Workload { tuning: Tuning { post_api, batch, ..usual.tuning }, ..usual };
    let round = with_device(Fault::None, |route| Pair::connect(route, &workload)?.run(DURATION))?;
    println!("{}", round.flows[0].messages);
    Ok(())
}
