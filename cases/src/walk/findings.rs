//! What generated programs found by a chance of timing, and so no example can show.

use fixtures::prelude::*;

/// A fenced READ or atomic whose first packet was lost is sent again. It does not wait for its own answer.
#[conformance(required)]
fn fenced_request_is_sent_again(#[values(Op::Read, Op::FetchAdd)] op: Op) {
    if op == Op::FetchAdd {
        require(Feature::Atomics);
    }
    let rc =
        Setup::of(Rc).link(|attr| (attr.timeout, attr.retry_cnt) = (15, 6)).brought_to(QpState::Rts, QpState::Init);
    let lost = rc.transfer(op, 8).with(Request::fenced).post();
    lost.sent.stays_pending();

    rc.remote.bring_to(QpState::Rts);
    lost.succeeds();
}
