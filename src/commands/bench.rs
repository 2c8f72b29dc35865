//! `verbcheck bench`

use bench::loopback::{self, Options, Outcome};
use harness::Status;

pub fn run(options: &Options) -> anyhow::Result<Status> {
    Ok(match loopback::run(options)? {
        Outcome::AsExpected => Status::AsExpected,
        Outcome::Failed => Status::Misbehaved,
        Outcome::Untested => Status::Untested,
    })
}
