//! Steps that the cases on QP states share.

use fixtures::prelude::*;

/// PSNs have 24 bits.
pub const PSN_MASK: u32 = 0xff_ffff;

/// The way from RESET to RTS.
pub const WAY_UP: [QpState; 3] = [QpState::Init, QpState::Rtr, QpState::Rts];

/// Every attribute, as `ibv_query_qp` gives it now.
#[track_caller]
pub fn queried(end: &End) -> QpAttr {
    end.qp.query(QpMask::all()).must().attr
}

/// The most that either creation or `ibv_query_qp` says that its queues take.
#[track_caller]
pub fn largest_caps(end: &End) -> QpCaps {
    let (granted, queried) = (end.caps(), queried(end).cap);
    QpCaps {
        max_send_wr: granted.max_send_wr.max(queried.max_send_wr),
        max_recv_wr: granted.max_recv_wr.max(queried.max_recv_wr),
        max_send_sge: granted.max_send_sge.max(queried.max_send_sge),
        max_recv_sge: granted.max_recv_sge.max(queried.max_recv_sge),
        max_inline_data: granted.max_inline_data.max(queried.max_inline_data),
    }
}

/// Checks that `ibv_modify_qp` refuses this, and that neither the state nor any attribute changes.
#[track_caller]
pub fn refuses_modify(end: &End, attr: &QpAttr, mask: QpMask) -> bool {
    let before = queried(end);
    end.qp.modify(attr, mask).is_refused("modify") && is_unmodified(end, &before)
}

/// Checks that its state and attributes are still those of `before`.
#[track_caller]
pub fn is_unmodified(end: &End, before: &QpAttr) -> bool {
    let now = queried(end);
    if now != *before {
        note(format!("before: {before:?}\nafter: {now:?}"));
    }
    holds("state and attributes are unchanged", now == *before)
}

/// Changes attributes of a QP that stays in its state.
#[track_caller]
pub fn change(end: &End, mask: QpMask, edit: impl FnOnce(&mut QpAttr)) {
    end.link(edit);
    end.qp.modify(&end.attributes_for(end.qp.cached_state()), mask).must();
}

/// Moves a QP from RTS to SQD, asking for the event that says it has drained.
#[track_caller]
pub fn start_draining(end: &End) {
    require(Feature::Sqd);
    let attr = QpAttr { en_sqd_async_notify: 1, ..end.attributes_for(QpState::Sqd) };
    end.qp.modify(&attr, QpMask::STATE | QpMask::EN_SQD_ASYNC_NOTIFY).must();
}

/// Moves an idle QP from RTS to SQD, and checks that it reports having drained.
#[track_caller]
pub fn drains(end: &End) -> bool {
    start_draining(end);
    end.nic().raises(EventType::SqDrained, &end.qp)
}

/// As `End::bring_to`, and waits in SQD until the QP has drained.
#[track_caller]
pub fn settle_in(end: &End, state: QpState) {
    if state == QpState::Sqd {
        end.bring_to(QpState::Rts);
        drains(end);
    } else {
        end.bring_to(state);
    }
}

/// An RC requester whose requests stay outstanding: its peer is in INIT, and its ack timeout is infinite.
#[track_caller]
pub fn unanswered(setup: Setup) -> Pair {
    setup.link(|attr| attr.timeout = 0).brought_to(QpState::Rts, QpState::Init)
}

/// An RC requester that goes on retransmitting for long enough that its peer, now in `state`, can be made ready.
#[track_caller]
pub fn retransmitting(state: QpState) -> Pair {
    let setup = Setup::of(Rc).link(|attr| (attr.timeout, attr.retry_cnt) = (scaled(18, 13), 7));
    setup.brought_to(QpState::Rts, state)
}

/// How many PSNs its send queue has used since it entered RTS.
#[track_caller]
pub fn psns_sent(end: &End) -> u32 {
    queried(end).sq_psn.wrapping_sub(end.attributes_for(QpState::Rts).sq_psn) & PSN_MASK
}

/// Waits until its first packet has left, as far as `ibv_query_qp` tells.
#[track_caller]
pub fn await_first_packet(end: &End) {
    wait::within(wait::floor(), || (psns_sent(end) > 0).then_some(()));
}

/// Connects both ends again, with the usual timeouts in place of those that were meant to expire.
#[track_caller]
pub fn reconnect_patiently(pair: &Pair) {
    let usual = Link::attributes(pair.nic().limits());
    for end in [&pair.local, &pair.remote] {
        end.link(|attr| {
            (attr.timeout, attr.retry_cnt) = (usual.timeout, usual.retry_cnt);
            (attr.min_rnr_timer, attr.rnr_retry) = (usual.min_rnr_timer, usual.rnr_retry);
        });
    }
    pair.reconnect();
}

/// The operations that this transport and this NIC have.
pub fn operations(transport: QpType) -> Vec<Op> {
    let mut ops = vec![Op::Send, Op::SendImm];
    if transport != Ud {
        ops.extend([Op::Write, Op::WriteImm]);
    }
    if transport == Rc {
        ops.push(Op::Read);
        ops.extend([Op::FetchAdd, Op::CompareSwap].into_iter().filter(|_| has(Feature::Atomics)));
    }
    ops
}

/// `count` transfers of `size` bytes each, between slices of one local and one remote buffer.
#[track_caller]
pub fn transfers(pair: &Pair, op: Op, size: usize, count: usize) -> Vec<Transfer> {
    let size = op.size(size);
    let room = size + if pair.remote.transport == Ud { GRH_BYTES } else { 0 };
    let (near, far) = (pair.local.buffer(size * count), pair.remote.buffer(room * count));
    (0..count).map(|n| pair.transfer_between(op, near.slice(n * size, size), far.slice(n * room, room))).collect()
}

/// `count` places of 64 bytes in one buffer: room for a small message on any transport.
#[track_caller]
pub fn slots(end: &End, count: usize) -> Vec<Buffer> {
    let whole = end.buffer(64 * count);
    (0..count).map(|n| whole.slice(64 * n, 64)).collect()
}

/// Sends a small message to a receive that is already posted, and checks that this one gets it.
#[track_caller]
pub fn delivers(sender: &End, receive: &Receive) {
    let sent = sender.post(send(sender.buffer(24)));
    sent.completes();
    receive.gets(&sent);
}

/// Every state into which `ibv_modify_qp` can take a QP of this NIC.
pub fn states() -> Vec<QpState> {
    let reachable = |state: &QpState| *state != QpState::Sqe && (*state != QpState::Sqd || has(Feature::Sqd));
    QpState::ALL.iter().copied().filter(reachable).collect()
}

/// Checks that a request of a QP that was reset or destroyed has not run. Some NICs flush such requests.
#[track_caller]
pub fn was_discarded(request: &Pending) {
    request.may_end_any_way();
    expect("discarded request", request.fate_so_far()).is_one_of(&[Fate::Pending, Fate::Completed(WrFlushErr)]);
}
