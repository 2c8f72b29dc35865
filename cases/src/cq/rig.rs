//! A CQ under test, and the check that it gives each completion once, whole and in its QP's order.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fixtures::prelude::*;
use harness::check;
use verbs::{Completion, Cq};

use super::{Feeder, Queue};

/// What a QP's numbered completions must look like, and how far they have got.
pub(super) struct Tally {
    pub opcode: WcOpcode,
    /// What a receive's `byte_len` counts beyond the message.
    pub header_bytes: usize,
    pub posted: u32,
    pub polled: u32,
    /// The first number that is flushed instead of executed.
    pub flushed_from: Option<u32>,
    /// The QP was reset or destroyed, so its completions may stay or vanish.
    pub is_retired: bool,
    pub last_times: [Option<u64>; 2],
}

/// The `wr_id` of a QP's request with this number.
pub(super) fn wr_id(qp_num: u32, number: u32) -> u64 {
    u64::from(!qp_num) << 32 | u64::from(number)
}

/// The longest message.
pub(super) const LONGEST: usize = 61;

/// The size of the message with this number. The period is prime, so a slot differs from its last lap.
pub(super) fn message_bytes(number: u32) -> usize {
    1 + number as usize % LONGEST
}

/// A CQ that [`Feeder`]s fill, and that the case polls when and how it likes.
pub struct Rig {
    tallies: Mutex<HashMap<u32, Tally>>,
    pub cq: Cq,
    pub(super) source: Buffer,
    pub(super) sink: Buffer,
    pub domain: Domain,
}

impl Rig {
    /// A CQ of at least `cqe` entries on a new context.
    #[track_caller]
    pub fn new(poll: PollApi, cqe: i32) -> Self {
        let nic = Nic::open();
        Self::around(&nic, nic.create_cq_for(poll, &CqInit::sized(cqe)).must())
    }

    #[track_caller]
    pub fn around(nic: &Nic, cq: Cq) -> Self {
        let domain = nic.domain("local");
        let (source, sink) = (domain.buffer(LONGEST), domain.buffer(GRH_BYTES + LONGEST));
        sink.may_change();
        Self { tallies: Mutex::default(), cq, source, sink, domain }
    }

    pub fn nic(&self) -> &Nic {
        &self.domain.nic
    }

    /// The size that the CQ says it has.
    pub fn capacity(&self) -> u32 {
        self.cq.cqe() as u32
    }

    /// An RC connection that can fill the CQ from one of its queues.
    #[track_caller]
    pub fn feeder(&self, queue: Queue) -> Feeder<'_> {
        Feeder::new(self, Rc, queue, self.capacity())
    }

    fn tallies(&self) -> MutexGuard<'_, HashMap<u32, Tally>> {
        self.tallies.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn enrol(&self, qp_num: u32, tally: Tally) {
        self.tallies().insert(qp_num, tally);
    }

    pub(super) fn with_tally<T>(&self, qp_num: u32, change: impl FnOnce(&mut Tally) -> T) -> T {
        change(self.tallies().get_mut(&qp_num).expect("a feeder enrols its QP"))
    }

    /// How many completions are still to be polled.
    pub fn owed(&self) -> u32 {
        self.tallies().values().filter(|tally| !tally.is_retired).map(|tally| tally.posted - tally.polled).sum()
    }

    /// Checks one polled completion. The case ends if it is out of turn.
    #[track_caller]
    pub fn check(&self, wc: &Completion) {
        let (qp_num, number) = (!((wc.wr_id >> 32) as u32), wc.wr_id as u32);
        let mut tallies = self.tallies();
        let turn = match tallies.get_mut(&qp_num).filter(|tally| number < tally.posted) {
            None => "one of no request",
            Some(tally) if number < tally.polled => "one again",
            Some(tally) if number > tally.polled && !tally.is_retired => "one is skipped",
            Some(tally) => {
                tally.polled = number + 1;
                return tally.check_fields(qp_num, number, wc);
            }
        };
        check::fail_with_detail("completion order", "as posted", turn, format!("{wc:x?}"));
        check::stop()
    }

    /// Polls once for up to `most` completions, checks them, and tells how many came.
    ///
    /// An extended CQ gives one for each pass, since longer passes have cases of their own.
    #[track_caller]
    pub fn poll(&self, most: u32) -> u32 {
        let polled = match self.cq.is_extended() {
            true => Vec::from_iter(self.cq.poll_one().must()),
            false => self.cq.poll(most as usize).must(),
        };
        holds("a poll gives no more than it asks for", polled.len() <= most as usize);
        for wc in &polled {
            self.check(wc);
        }
        polled.len() as u32
    }

    /// Waits for the next completion, and leaves its checks to the case.
    #[track_caller]
    pub fn next_unchecked(&self) -> Completion {
        arrival(wait::within(wait::floor(), || self.cq.poll_one().must()))
    }

    /// Polls and checks exactly `count` completions.
    #[track_caller]
    pub fn take(&self, mut count: u32) {
        while count > 0 {
            count -= self.poll_some(count);
        }
    }

    /// Polls and checks every completion that is owed, and that the CQ is then empty.
    #[track_caller]
    pub fn take_all(&self) {
        while self.owed() > 0 {
            self.poll_some(64);
        }
        while self.poll(64) > 0 {}
    }

    #[track_caller]
    fn poll_some(&self, most: u32) -> u32 {
        arrival(wait::within(wait::floor(), || Some(self.poll(most)).filter(|&count| count > 0)))
    }
}

/// Checks that an awaited completion came. The case ends if not.
#[track_caller]
pub(super) fn arrival<T>(found: Option<T>) -> T {
    expect("next completion", if found.is_some() { "arrives" } else { "none" }).is("arrives");
    found.unwrap_or_else(|| check::stop())
}

impl Tally {
    #[track_caller]
    fn check_fields(&mut self, qp_num: u32, number: u32, wc: &Completion) {
        if self.is_retired {
            return;
        }
        expect("qp_num", wc.qp_num).is_same_as(qp_num);
        let status = if self.flushed_from.is_some_and(|first| number >= first) { WrFlushErr } else { Success };
        if !expect("status", wc.status).is(status) || status != Success {
            return;
        }
        expect("opcode", wc.opcode).is(self.opcode);
        if self.opcode == WcOpcode::Recv {
            expect("byte_len", wc.byte_len as usize).is_same_as(self.header_bytes + message_bytes(number));
            expect("imm_data", wc.imm_data).is_same_as(number);
            holds("wc_flags has WITH_IMM", wc.wc_flags.contains(verbs::WcFlags::WITH_IMM));
        }
        for (time, last) in [wc.timestamp, wc.wallclock_ns].into_iter().zip(&mut self.last_times) {
            if time.is_some() {
                holds("a timestamp is above zero and never falls within a QP", time > Some(0) && time >= *last);
                *last = time;
            }
        }
    }
}
