//! What the cases on windows share.

use fixtures::prelude::*;

use crate::access::refusal::{SMALL, responder_refuses};

/// `size` bytes in the middle of a region to which windows can be bound.
#[track_caller]
pub fn bindable(end: &End, size: usize) -> Buffer {
    const MARGIN: usize = 64;
    end.buffer(size + 2 * MARGIN).slice(MARGIN, size)
}

/// A second connection between the same two PDs.
#[track_caller]
pub fn sibling(pair: &Pair) -> Pair {
    Setup::on(pair.nic(), Rc).connect_in(&pair.local.domain, &pair.remote.domain)
}

/// A window that the responder of `pair` has bound for the peer to read and write, and its bytes under its key.
#[track_caller]
pub fn open_window(pair: &Pair, kind: MwType) -> (Window, Buffer) {
    let range = bindable(&pair.remote, SMALL);
    let window = pair.remote.bound_window(kind, &range, Access::REMOTE_READ | Access::REMOTE_WRITE);
    let through = window.over(&range);
    is_open(pair, &through);
    (window, through)
}

/// Checks that the requester of `pair` can write `far`.
#[track_caller]
pub fn is_open(pair: &Pair, far: &Buffer) {
    pair.transfer_between(Op::Write, pair.local.buffer(far.size()), far).succeeds();
}

/// Checks that the requester of `pair` cannot write `far`, which ends the connection.
#[track_caller]
pub fn is_closed(pair: &Pair, far: &Buffer) {
    responder_refuses(pair, Op::Write, &pair.local.buffer(far.size()), far);
}

/// Checks that a bind is refused, or fails with MW_BIND_ERR and stops the QP. The window gets its old key back.
#[track_caller]
pub fn bind_fails(end: &End, window: &Window, range: &Buffer, rights: Access) {
    let key = window.key();
    match end.post(window.bind(range, rights)).is_refused_or_fails_with(&[MwBindErr]) {
        Fate::Completed(Success) | Fate::Refused => return,
        _ if end.transport == Rc => _ = end.is_in(QpState::Error),
        _ => {}
    }
    window.set_key(key);
}

/// Checks that a local invalidation fails, and tells whether it did. NICs disagree on the status.
#[track_caller]
pub fn invalidation_fails(end: &End, request: Request) -> bool {
    let failed = end.post(request).fails_with_one_of(&[MwBindErr, LocProtErr, LocQpOpErr]) != Fate::Completed(Success);
    failed && end.is_in(QpState::Error)
}
