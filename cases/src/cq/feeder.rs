//! A connection that puts numbered completions into the CQ under test, and never polls it.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fixtures::prelude::*;
use verbs::{Cq, RecvWr, SendOp, SendWr, UdAddress};

use super::Rig;
use super::rig::{Tally, arrival, message_bytes, wr_id};

/// Which work queue completes on the CQ under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    Send,
    Receive,
}

/// Two QPs that exchange small SENDs. One completes on the rig's CQ; the other's CQ shows how far the NIC has got.
pub struct Feeder<'a> {
    pub pair: Pair,
    rig: &'a Rig,
    queue: Queue,
    address: Option<UdAddress>,
    far_cq: Cq,
    /// Messages whose completion at the far end has not been seen.
    unconfirmed: AtomicU32,
}

impl<'a> Feeder<'a> {
    /// A connection that can have `depth` completions unpolled.
    #[track_caller]
    pub fn new(rig: &'a Rig, transport: QpType, queue: Queue, depth: u32) -> Self {
        let far_cq = rig.nic().cq(depth as i32);
        let setup = Setup::on(rig.nic(), transport).depth(depth).sges(1);
        let end = |send: &Cq, recv: &Cq| setup.clone().sharing_cqs(send, recv).end(&rig.domain);
        let (pair, opcode) = match queue {
            Queue::Send => (Pair::connect(end(&rig.cq, &far_cq), end(&far_cq, &far_cq)), WcOpcode::Send),
            Queue::Receive => (Pair::connect(end(&far_cq, &far_cq), end(&far_cq, &rig.cq)), WcOpcode::Recv),
        };
        let address =
            (transport == Ud).then(|| UdAddress { ah: rig.domain.ah(), qp_num: pair.remote.qp_num(), qkey: QKEY });
        let tally = Tally {
            opcode,
            header_bytes: if transport == Ud { GRH_BYTES } else { 0 },
            posted: 0,
            polled: 0,
            flushed_from: None,
            is_retired: false,
            last_times: [None; 2],
        };
        let feeder = Self { pair, rig, queue, address, far_cq, unconfirmed: AtomicU32::new(0) };
        rig.enrol(feeder.end().qp_num(), tally);
        feeder
    }

    /// The end that completes on the rig's CQ.
    pub fn end(&self) -> &End {
        match self.queue {
            Queue::Send => &self.pair.local,
            Queue::Receive => &self.pair.remote,
        }
    }

    /// Adds `count` completions, and waits for those of the far end.
    ///
    /// On RC, receive completions are in the CQ by then. Send completions may still be on their way.
    #[track_caller]
    pub fn add(&self, count: u32) {
        self.post(count);
        self.settle();
    }

    /// Starts `count` messages, without waiting.
    #[track_caller]
    pub fn post(&self, count: u32) {
        if count == 0 {
            return;
        }
        let (numbers, qp_num) = (self.post_receives(count), self.end().qp_num());
        let message = |number| {
            let sges = vec![verbs::Sge { length: message_bytes(number) as u32, ..self.rig.source.sge() }];
            let send = SendWr::new(wr_id(qp_num, number), SendOp::SendWithImm { imm: number }, sges);
            SendWr { to: self.address.clone(), ..send }
        };
        self.unconfirmed.fetch_add(count, Relaxed);
        self.pair.local.qp.post_send(&numbers.map(message).collect::<Vec<_>>()).must();
    }

    #[track_caller]
    fn post_receives(&self, count: u32) -> Range<u32> {
        let qp_num = self.end().qp_num();
        let numbers = self.rig.with_tally(qp_num, |tally| {
            tally.posted += count;
            tally.posted - count..tally.posted
        });
        let receive = |number| RecvWr { wr_id: wr_id(qp_num, number), sges: vec![self.rig.sink.sge()] };
        self.pair.remote.qp.post_recv(&numbers.clone().map(receive).collect::<Vec<_>>()).must();
        numbers
    }

    /// Polls the far end once, and tells how many messages it has yet to complete successfully.
    #[track_caller]
    pub fn unconfirmed(&self) -> u32 {
        let confirmed = self.far_cq.poll(64).must().iter().filter(|wc| wc.status == Success).count() as u32;
        self.unconfirmed.fetch_sub(confirmed, Relaxed).saturating_sub(confirmed)
    }

    /// Waits until the far end has completed every message.
    #[track_caller]
    pub fn settle(&self) {
        while let before @ 1.. = self.unconfirmed.load(Relaxed) {
            let progress = || (self.unconfirmed() < before).then_some(());
            step("far end", || arrival(wait::within(self.end().deadline(), progress)));
        }
    }

    /// Passes `count` completions through the CQ, a few at a time, and leaves it empty.
    #[track_caller]
    pub fn pass_through(&self, mut count: u32) {
        let most = self.rig.capacity().min(self.end().caps().max_send_wr).min(self.end().caps().max_recv_wr).min(13);
        while count > 0 {
            let burst = count.min(most);
            self.add(burst);
            self.rig.take_all();
            count -= burst;
        }
    }

    /// Adds `count` receive completions by flushing: it posts receives, then moves the receiver to ERR.
    #[track_caller]
    pub fn flush(&self, count: u32) {
        let first = self.post_receives(count).start;
        self.rig.with_tally(self.end().qp_num(), |tally| tally.flushed_from = Some(first));
        self.pair.remote.move_to(QpState::Error);
    }

    /// Says that its completions may vanish from now on, though none may come twice.
    pub fn retire(&self) {
        self.rig.nic().provokes_errors();
        self.rig.with_tally(self.end().qp_num(), |tally| tally.is_retired = true);
    }

    /// Destroys both QPs and the far end's CQ, with whatever that still holds.
    #[track_caller]
    pub fn destroy(&self) {
        for end in [&self.pair.local, &self.pair.remote].into_iter().filter(|end| end.qp.is_alive()) {
            end.qp.destroy().is_accepted("ibv_destroy_qp");
        }
        if self.far_cq.is_alive() {
            self.far_cq.destroy().is_accepted("ibv_destroy_cq");
        }
    }
}

impl Drop for Feeder<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.destroy();
        }
    }
}
