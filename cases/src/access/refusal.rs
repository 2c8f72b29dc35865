//! What must follow when memory protection stops a transfer, at each of the three places where it can.
//!
//! A transfer that wrongly goes through is reported once, and not again for the memory and the states that follow.

use fixtures::prelude::*;

/// A message that fits one packet at every MTU, and no CQE.
///
/// mlx5 delivers up to 64 bytes inside the CQE, and its provider copies them to the SGE's address whatever the lkey.
pub const SMALL: usize = 200;

/// Skips the case unless the NIC can do `op` through this kind of key.
#[track_caller]
pub fn require_through(grant: Grant, op: Op) {
    if grant != Grant::Region && op.right() == Access::REMOTE_ATOMIC {
        require(Feature::WindowAtomics);
    }
}

/// Waits until a request ends, and checks nothing of how.
#[track_caller]
pub fn end_of(request: &Pending, owner: &End) -> Fate {
    wait::within(owner.deadline(), || (request.fate_so_far() != Fate::Pending).then_some(()));
    request.may_end_any_way();
    request.fate_so_far()
}

fn excuse_memory(flight: &InFlight) {
    flight.sent.request.local.may_change();
    flight.sent.request.remote.iter().for_each(Buffer::may_change);
    flight.receive().iter().for_each(|receive| receive.into.may_change());
}

/// Checks that the responder turns down a one-sided `op` on `far`, and that no memory changes.
///
/// On RC the request fails with REM_ACCESS_ERR and both QPs end in ERR. On UC it is dropped in silence.
#[track_caller]
pub fn responder_refuses(pair: &Pair, op: Op, near: &Buffer, far: &Buffer) {
    responder_answers(pair, pair.transfer_between(op, near, far), &[RemAccessErr]);
}

/// As [`responder_refuses`], for any transfer and with these legal statuses on RC.
#[track_caller]
pub fn responder_answers(pair: &Pair, transfer: Transfer, legal: &[WcStatus]) {
    let flight = transfer.post();
    if pair.local.transport == Uc {
        return is_dropped(pair, &flight);
    }
    let fate = flight.sent.fails_with_one_of(legal);
    flight.receive().iter().for_each(|receive| receive.may_end_any_way());
    if fate == Fate::Completed(Success) {
        return excuse_memory(&flight);
    }
    pair.local.is_in(QpState::Error);
    if pair.remote.is_in(QpState::Error)
        && let Some(receive) = flight.receive()
    {
        let failed = matches!(end_of(receive, &pair.remote), Fate::Completed(status) if status != Success);
        holds("the receive ends in error", failed);
    }
    flight.changed_nothing();
}

/// A SEND behind the request shows that the responder has seen it, and takes the receive that it left unused.
#[track_caller]
fn is_dropped(pair: &Pair, flight: &InFlight) {
    flight.sent.completes();
    let own_receive = flight.receive().is_none().then(|| pair.remote.recv(pair.remote.buffer(8)));
    let receive = flight.receive().or(own_receive.as_ref()).expect("one of the two is posted");
    let marker = pair.local.post(send(pair.local.buffer(8)));
    marker.completes();
    wait::within(pair.remote.deadline(), || (receive.fate_so_far() != Fate::Pending).then_some(()));
    flight.sent.changed_nothing();
    by_convention(|| {
        step("marker", || receive.gets(&marker));
        pair.remote.is_in(QpState::Rts);
    });
}

/// Checks that `op` fails with LOC_PROT_ERR for its local memory `near`, and that the QP stops sending.
#[track_caller]
pub fn requester_refuses(pair: &Pair, op: Op, near: impl Into<Pieces>, far: &Buffer) {
    let near: Pieces = near.into();
    // A NIC may have sent the packets ahead of the bad bytes, or have had the atomic done.
    if op.right() == Access::REMOTE_ATOMIC || (!op.fetches() && near.size() > mtu()) {
        far.may_change();
    }
    let flight = pair.transfer_between(op, near, far).post();
    if flight.sent.fails_with_one_of(&[LocProtErr]) == Fate::Completed(Success) {
        flight.receive().iter().for_each(|receive| receive.may_end_any_way());
        return excuse_memory(&flight);
    }
    if pair.local.transport == Rc {
        pair.local.is_in(QpState::Error);
    } else {
        wait::becomes("the QP leaves RTS", true, || pair.local.state() != QpState::Rts);
    }
    if let Some(receive) = flight.receive() {
        receive.is_still_pending();
    }
    flight.changed_nothing();
}

/// Checks that a SEND of `source` fails the receive `into` with LOC_PROT_ERR.
#[track_caller]
pub fn receiver_refuses(pair: &Pair, source: &Buffer, into: impl Into<Pieces>) {
    let into: Pieces = into.into();
    receive_fails(pair, source, &pair.remote.recv(into));
}

/// As [`receiver_refuses`], for a receive that is posted already. An RC sender gets REM_OP_ERR, and others nothing.
#[track_caller]
pub fn receive_fails(pair: &Pair, source: &Buffer, receive: &Receive) {
    receive.is_accepted();
    let sent = pair.local.post(send(source));
    let reliable = pair.local.transport == Rc;
    sent.ends_as(&[Fate::Completed(if reliable { RemOpErr } else { Success })]);
    if receive.fails_with_one_of(&[LocProtErr]) == Fate::Completed(Success) {
        return receive.into.may_change();
    }
    pair.remote.is_in(QpState::Error);
    pair.local.is_in(if reliable { QpState::Error } else { QpState::Rts });
    receive.into.is_untouched();
}

/// Runs `check` on each named fault as a step of its own, reconnecting the pair between them.
#[track_caller]
pub fn for_each_fault<T>(pair: &Pair, faults: impl IntoIterator<Item = (&'static str, T)>, check: impl Fn(T)) {
    for (position, (name, fault)) in faults.into_iter().enumerate() {
        if position > 0 {
            pair.reconnect();
        }
        step(name, || check(fault));
    }
}
