//! Taking memory away while requests stream through it.

use std::collections::VecDeque;
use std::thread;

use fixtures::prelude::*;

use crate::access::refusal::end_of;

const IN_FLIGHT: usize = 12;

/// How many requests succeed before the memory is taken away.
const WARM_UP: usize = 100;

/// Keeps requests in flight on `end`, runs `revoke` on another thread meanwhile, and returns the first failure.
///
/// It gives success if a request that was posted after `revoke` had returned still succeeded. Every request behind
/// a failure must be flushed.
#[track_caller]
pub fn first_failure(end: &End, request: impl Fn() -> Request, revoke: impl FnOnce() + Send) -> Fate {
    end.nic().provokes_errors();
    let mut in_flight: VecDeque<Posted> = (0..IN_FLIGHT).map(|_| end.post(request())).collect();
    for _ in 0..WARM_UP {
        in_flight.pop_front().expect("requests are in flight").completes();
        in_flight.push_back(end.post(request()));
    }
    let fate = thread::scope(|scope| {
        let (revoker, mut posted_since) = (scope.spawn(revoke), 0);
        loop {
            let fate = end_of(&in_flight.pop_front().expect("requests are in flight"), end);
            if fate != Fate::Completed(Success) || posted_since >= IN_FLIGHT {
                return fate;
            }
            posted_since += usize::from(revoker.is_finished());
            in_flight.push_back(end.post(request()));
        }
    });
    for behind in in_flight {
        let status = if fate == Fate::Completed(Success) { Success } else { WrFlushErr };
        step("behind the failure", || behind.fails_with(status));
    }
    fate
}
