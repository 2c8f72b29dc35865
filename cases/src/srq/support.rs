//! Steps that the cases on SRQs share.

use fixtures::prelude::*;
use verbs::{Srq, SrqAttr, SrqMask};

use crate::qp::support::{delivers, slots};

/// A connected pair whose remote end receives from a new SRQ of this size.
#[track_caller]
pub fn served(setup: &Setup, max_wr: u32, max_sge: u32) -> (Pair, Srq) {
    let remote = setup.nic().domain("remote");
    let srq = remote.srq(max_wr, max_sge.min(setup.nic().limits().max_srq_sge as u32));
    (another_pair(setup, &remote, &srq), srq)
}

/// One more connected pair whose remote end receives from `srq`.
#[track_caller]
pub fn another_pair(setup: &Setup, remote: &Domain, srq: &Srq) -> Pair {
    Pair::connect(setup.end(&setup.nic().domain("local")), setup.clone().sharing_srq(srq).end(remote))
}

/// Posts `count` small receives, and checks that they are accepted.
#[track_caller]
pub fn stock(end: &End, count: u32) -> Vec<Receive> {
    let receives = end.recv_all(slots(end, count as usize));
    for receive in &receives {
        receive.is_accepted();
    }
    receives
}

/// Sends a message for each of these receives in turn, and checks that it gets it.
#[track_caller]
pub fn consume(pair: &Pair, receives: &[Receive]) {
    for receive in receives {
        delivers(&pair.local, receive);
    }
}

/// Asks for the limit event once fewer than `srq_limit` receives are left.
pub fn arm(srq: &Srq, srq_limit: u32) -> verbs::Result<SrqAttr> {
    srq.modify(SrqAttr { srq_limit, ..SrqAttr::default() }, SrqMask::LIMIT)
}

/// Makes an SRQ raise its limit event, which is left unread.
#[track_caller]
pub fn cross_the_limit(pair: &Pair, srq: &Srq) {
    let receives = stock(&pair.remote, 1);
    arm(srq, 1).must();
    consume(pair, &receives);
}

/// Checks that the SRQ takes `room` more receives and not one more, and returns them.
#[track_caller]
pub fn has_room_for(end: &End, room: u32) -> Vec<Receive> {
    let mut receives = end.recv_all(slots(end, room as usize + 1));
    let extra = receives.pop().expect("the chain is not empty");
    for receive in &receives {
        receive.is_accepted();
    }
    if !by_convention(|| extra.is_refused()) && extra.was_accepted() {
        receives.push(extra);
    }
    receives
}
