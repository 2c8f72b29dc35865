//! Holding each completion, and the memory behind it, against the request that it must answer.

use std::fmt::Display;

use fixtures::{Checked, Op, wait};
use harness::check;
use verbs::{Completion, Cq, GRH_BYTES, QpType, WcFlags, WcOpcode, WcStatus};

use crate::Traffic;
use crate::engine::Loss;
use crate::post::{RECEIVE, immediate, wr_id};
use crate::qps::Landing;

/// The most completions that one poll asks for.
const MOST_POLLED: usize = 16;

#[track_caller]
fn fail(wc: &Completion, label: &str, expected: impl Display, observed: impl Display) -> ! {
    check::fail_with_detail(label, expected, observed, format_args!("{wc:x?}"));
    check::stop()
}

#[track_caller]
fn field<T: PartialEq + Display>(wc: &Completion, label: &str, observed: T, expected: T) {
    if observed != expected {
        fail(wc, label, expected, observed);
    }
}

impl Traffic {
    /// Polls every CQ empty, and counts the completions.
    #[track_caller]
    pub(crate) fn drain_all(&mut self, interrupted: &[u32]) -> usize {
        (0..self.cqs.len()).map(|index| self.drain(&self.cqs[index].clone(), interrupted)).sum()
    }

    /// Polls a CQ empty in uneven portions, and checks all completions but those of `interrupted` QPs.
    #[track_caller]
    pub(crate) fn drain(&mut self, cq: &Cq, interrupted: &[u32]) -> usize {
        // Nothing is posted meanwhile, and a destroyed QP leaves at most a send and a receive for each request.
        let (mut count, most) = (0, 3 * self.plan.in_flight);
        loop {
            let portion = self.random.usize(1..=MOST_POLLED);
            let polled =
                if cq.is_extended() { cq.poll_one().must().into_iter().collect() } else { cq.poll(portion).must() };
            let Some(first) = polled.first() else { return count };
            count += polled.len();
            if polled.len() > portion || count > most {
                fail(first, "completions polled", "no more than were asked for and are due", "more");
            }
            for wc in polled.iter().filter(|wc| !interrupted.contains(&wc.qp_num)) {
                self.settle(wc, cq);
            }
        }
    }

    #[track_caller]
    fn settle(&mut self, wc: &Completion, cq: &Cq) {
        let Some(node) = self.nodes.get(&wc.qp_num) else { fail(wc, "qp_num", "a QP of the workload", "another") };
        let is_receive = wc.wr_id & RECEIVE != 0;
        field(wc, if is_receive { "receive status" } else { "send status" }, wc.status, WcStatus::Success);
        field(wc, "it completes on its own CQ", cq == if is_receive { &node.recv_cq } else { &node.send_cq }, true);
        if is_receive { self.received(wc) } else { self.sent(wc) }
    }

    /// A send completion answers the QP's oldest signalled request, and so those before it.
    #[track_caller]
    fn sent(&mut self, wc: &Completion) {
        loop {
            let Some(serial) = self.node(wc.qp_num).sending.pop_front() else {
                fail(wc, "send wr_id", "that of the oldest signalled request", "one where none is pending")
            };
            let flight = self.flights.get_mut(&serial).expect("a request is in flight until it completes");
            flight.awaits_completion = false;
            let signalled = flight.signalled;
            if signalled {
                if wc.wr_id != wr_id(serial) {
                    check::note(format_args!("expected {}", flight.describe(serial)));
                    fail(wc, "send wr_id", "that of the oldest signalled request", "another");
                }
                let opcode = match flight.op {
                    Op::Send | Op::SendImm => WcOpcode::Send,
                    Op::Write | Op::WriteImm => WcOpcode::RdmaWrite,
                    Op::Read => WcOpcode::RdmaRead,
                    Op::FetchAdd => WcOpcode::FetchAdd,
                    Op::CompareSwap => WcOpcode::CompSwap,
                    Op::AtomicWrite => WcOpcode::AtomicWrite,
                };
                field(wc, "send opcode", wc.opcode, opcode);
                if flight.op.fetches() {
                    field(wc, "send byte_len", wc.byte_len as usize, flight.size);
                }
            }
            self.retire_if_done(serial);
            if signalled {
                return;
            }
        }
    }

    /// A receive completion takes the queue's oldest receive, and brings its sender's oldest message.
    #[track_caller]
    fn received(&mut self, wc: &Completion) {
        let landing = self.take_landing(wc);
        let header = if self.nodes[&wc.qp_num].transport == QpType::Ud { GRH_BYTES } else { 0 };
        let serial = self.take_message(wc, &landing, header);
        let flight = self.flights.get_mut(&serial).expect("a message is in flight until it arrives");
        flight.awaits_receive = false;

        let opcode = if flight.op == Op::WriteImm { WcOpcode::RecvRdmaWithImm } else { WcOpcode::Recv };
        let flags = if flight.op == Op::Send { WcFlags::empty() } else { WcFlags::WITH_IMM };
        field(wc, "receive opcode", wc.opcode, opcode);
        field(wc, "receive wc_flags", wc.wc_flags - WcFlags::GRH - WcFlags::IP_CSUM_OK, flags);
        field(wc, "receive byte_len", wc.byte_len as usize, header + flight.size);
        field(wc, "the immediate is the one sent", flags.is_empty() || wc.imm_data == immediate(serial), true);

        let payload = self.tape.payload(serial, flight.size);
        let (place, skipped, used) = match &flight.far {
            Some(target) => (target, 0, 0),
            None => (&landing.place, header, header + flight.size),
        };
        self.far.holds(place, skipped, payload, || flight.describe(serial));
        self.far.release(landing.place, used);
        self.retire_if_done(serial);
    }

    #[track_caller]
    fn take_landing(&mut self, wc: &Completion) -> Landing {
        // The QPs of an SRQ take its receives in order, but may finish with them in any.
        let candidates = if self.srq.is_some() { usize::MAX } else { 1 };
        let inbox = self.inbox(wc.qp_num);
        let position = inbox.posted.iter().take(candidates).position(|landing| landing.wr_id == wc.wr_id);
        let Some(landing) = position.and_then(|position| inbox.posted.remove(position)) else {
            fail(wc, "receive wr_id", "that of the next receive", "another")
        };
        inbox.owed = inbox.owed.saturating_sub(1);
        landing
    }

    /// Which message has arrived: the sender's oldest, or a later one that fits if the transport may lose some.
    #[track_caller]
    fn take_message(&mut self, wc: &Completion, landing: &Landing, header: usize) -> u64 {
        let node = self.nodes.get_mut(&wc.qp_num).expect("the completion's QP has been looked up");
        let Some(due) = node.due.get_mut(&node.peer.unwrap_or(wc.src_qp)).filter(|due| !due.is_empty()) else {
            fail(wc, "message", "one that its sender has on the way", "another")
        };
        let fits = |&serial: &u64| {
            let flight = &self.flights[&serial];
            wc.byte_len as usize == header + flight.size
                && (flight.op == Op::Send || wc.imm_data == immediate(serial))
                && (flight.far.is_some()
                    || self.far.has(&landing.place, header, self.tape.payload(serial, flight.size)))
        };
        let position = if node.transport == QpType::Rc { 0 } else { due.iter().position(fits).unwrap_or(0) };
        if position > 0 && self.loss == Loss::Unexpected {
            check::by_convention(|| fail(wc, "unreliable message", "arrives in order", "lost or overtaken"));
        }
        due.remove(position).expect("the position is in the queue")
    }

    /// Forgets a datagram that was lost. Its receive stays posted for a later one.
    pub(crate) fn write_off(&mut self, serial: u64) {
        let flight = self.flights.get_mut(&serial).expect("the message is in flight");
        flight.awaits_receive = false;
        let (from, to) = (flight.from, flight.to);
        self.node(to).due.entry(from).or_default().retain(|&due| due != serial);
        self.inbox(to).owed -= 1;
        self.retire_if_done(serial);
    }

    /// Once both sides have reported a request, checks both its buffers and frees them.
    #[track_caller]
    fn retire_if_done(&mut self, serial: u64) {
        if self.flights[&serial].awaits_completion || self.flights[&serial].awaits_receive {
            return;
        }
        let flight = self.flights.remove(&serial).expect("it has just been looked at");
        let (payload, describe) = (self.tape.payload(serial, flight.size), || flight.describe(serial));
        // Whether it was the source or the destination, it now holds the payload.
        self.near.holds(&flight.near, 0, payload, describe);
        if let Some(far) = &flight.far {
            let result = flight.result.map(u64::to_ne_bytes);
            let wanted = result.as_ref().map_or(payload, |word| word);
            // The sender's completion does not say that the peer's CPU sees the bytes yet.
            if !self.far.has(far, 0, wanted) {
                wait::within(wait::floor(), || self.far.has(far, 0, wanted).then_some(()));
                let mut check = || self.far.holds(far, 0, wanted, describe);
                if flight.transport == QpType::Rc { check() } else { check::by_convention(check) }
            }
        }
        self.near.release(flight.near, flight.size);
        flight.far.into_iter().for_each(|far| self.far.release(far, flight.size));
        self.done += 1;
        self.node(flight.from).open -= 1;
        self.schedule(flight.from);
    }
}
