//! `verbcheck bench` and `verbcheck fabric`

use bench::loopback::Outcome;
use harness::Status;

pub fn status(outcome: Outcome) -> Status {
    match outcome {
        Outcome::AsExpected => Status::AsExpected,
        Outcome::Failed => Status::Misbehaved,
        Outcome::Untested => Status::Untested,
    }
}
