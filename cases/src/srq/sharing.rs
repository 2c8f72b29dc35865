//! One SRQ under many QPs and many threads. Nothing here assumes which receive a message takes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Mutex;
use std::thread;

use fixtures::prelude::*;
use harness::check::stop;
use verbs::{Completion, Cq, RecvWr, Srq};

use super::support::*;

/// An SRQ and its buffers. A receive's `wr_id` is its buffer's index, with high bits set.
struct Pool {
    srq: Srq,
    domain: Domain,
    buffers: Vec<Buffer>,
    posted: Mutex<HashSet<u64>>,
}

const HIGH_BITS: u64 = 0xfeed_0000_0000_0000;

impl Pool {
    #[track_caller]
    fn new(nic: &Nic, count: usize, size: usize) -> Self {
        let domain = nic.domain("remote");
        let whole = domain.buffer(count * size);
        whole.may_change();
        let buffers = (0..count).map(|index| whole.slice(index * size, size)).collect();
        Self { srq: domain.srq(count as u32, 1), domain, buffers, posted: Mutex::default() }
    }

    #[track_caller]
    fn stocked(self) -> Self {
        (0..self.buffers.len()).for_each(|index| self.post(index));
        self
    }

    #[track_caller]
    fn post(&self, index: usize) {
        let wr_id = HIGH_BITS | index as u64;
        self.posted.lock().expect("nothing panics under this lock").insert(wr_id);
        self.srq.post_recv(&[RecvWr { wr_id, sges: vec![self.buffers[index].sge()] }]).must();
    }

    /// Waits for the next receive on `cq`, and returns it with its buffer's index. The case ends unless it succeeded.
    #[track_caller]
    fn take(&self, cq: &Cq) -> (Completion, usize) {
        let wc = wait::within(wait::floor(), || cq.poll_one().must());
        let fate = wc.map_or(Fate::Pending, |wc| Fate::Completed(wc.status));
        let (true, Some(wc)) = (expect("RECV succeeds", fate).is(Fate::Completed(Success)), wc) else { stop() };
        let was_posted = self.posted.lock().expect("nothing panics under this lock").remove(&wc.wr_id);
        if !holds("the wr_id is that of a posted receive", was_posted) {
            stop();
        }
        (wc, (wc.wr_id - HIGH_BITS) as usize)
    }

    /// Pairs whose remote ends share this SRQ and one receive CQ.
    #[track_caller]
    fn pairs(&self, setup: &Setup, count: usize) -> Vec<Pair> {
        let nic = &self.domain.nic;
        let (local, sends, receives) = (nic.domain("local"), nic.cq(16), nic.cq(self.buffers.len() as i32));
        let receivers = setup.clone().sharing_srq(&self.srq).sharing_cqs(&sends, &receives);
        (0..count).map(|_| Pair::connect(setup.end(&local), receivers.end(&self.domain))).collect()
    }

    /// Sends `each` messages on every pair at once, checks that each QP gets its own in order, and returns the
    /// indices of the buffers that were used.
    #[track_caller]
    fn exchange(&self, pairs: &[Pair], each: usize) -> Vec<usize> {
        let size = self.buffers[0].size();
        let source = pairs[0].local.buffer(pairs.len() * each * size);
        let mut awaited: HashMap<u32, VecDeque<Posted>> = HashMap::new();
        for (position, pair) in pairs.iter().enumerate() {
            let chain = (0..each).map(|n| send(source.slice((position * each + n) * size, size)));
            awaited.insert(pair.remote.qp_num(), pair.local.post_all(chain).into());
        }
        for sent in awaited.values().flatten() {
            sent.completes();
        }
        let receive = |_| {
            let (wc, index) = self.take(&pairs[0].remote.recv_cq);
            let sent = awaited.get_mut(&wc.qp_num).and_then(VecDeque::pop_front);
            holds("the qp_num is that of a QP which awaits a message", sent.is_some());
            expect("RECV opcode", wc.opcode).is(WcOpcode::Recv);
            expect("RECV byte_len", wc.byte_len as usize).is(size);
            let is_next = sent.is_some_and(|sent| self.buffers[index].bytes() == sent.payload());
            holds("the buffer holds that QP's next message", is_next);
            index
        };
        (0..pairs.len() * each).map(receive).collect()
    }

    /// As [`Pool::exchange`], posting the used buffers again after each round.
    #[track_caller]
    fn churn(&self, pairs: &[Pair], each: usize, rounds: usize) {
        for _ in 0..rounds {
            self.exchange(pairs, each).into_iter().for_each(|index| self.post(index));
        }
    }
}

/// Many QPs draw on one SRQ at once: each receive is used once, and names the QP whose message it holds.
#[conformance(required, replaces = "SrqRcMultiplexTest.Send", needs = [Srq])]
#[case::small(10, 8, 8)]
#[case::of_several_packets(3, 4, 2 * mtu() + 5)]
fn qps_share_the_receives(#[case] qps: usize, #[case] each: usize, #[case] size: usize) {
    let setup = Setup::of(Rc);
    let pool = Pool::new(setup.nic(), qps * each, size).stocked();
    pool.exchange(&pool.pairs(&setup, qps), each);
}

/// WRITEs with immediate from many QPs take receives with no SGE, each of which completes after its data is in place.
#[conformance(required, replaces = "SrqRcMultiplexTest.WriteWithImmediate", needs = [Srq, EmptySgl])]
fn immediates_share_empty_receives() {
    const QPS: usize = 10;
    const EACH: usize = 8;
    let setup = Setup::of(Rc);
    let pool = Pool::new(setup.nic(), QPS * EACH, 8);
    let pairs = pool.pairs(&setup, QPS);
    for wr_id in (0..QPS * EACH).map(|index| HIGH_BITS | index as u64) {
        pool.posted.lock().expect("nothing panics under this lock").insert(wr_id);
        pool.srq.post_recv(&[RecvWr { wr_id, sges: Vec::new() }]).must();
    }

    let source = pairs[0].local.buffer(QPS * EACH * 8);
    let request = |index: usize| write(source.slice(8 * index, 8), &pool.buffers[index]).with_imm(index as u32);
    let sent: Vec<_> = (0..QPS * EACH).map(|index| pairs[index % QPS].local.post(request(index))).collect();
    let mut seen = HashSet::new();
    for _ in &sent {
        let (wc, _) = pool.take(&pairs[0].remote.recv_cq);
        let index = wc.imm_data as usize;
        if holds("the immediate is a new one that was sent", index < sent.len() && seen.insert(index)) {
            expect("RECV opcode", wc.opcode).is(WcOpcode::RecvRdmaWithImm);
            expect("RECV qp_num", wc.qp_num).is_same_as(pairs[index % QPS].remote.qp_num());
            pool.buffers[index].holds(sent[index].payload());
        }
    }
    sent.iter().for_each(|sent| sent.completes());
}

/// RC and UD QPs share one SRQ, and only the datagrams leave room for a header.
#[conformance(required, needs = [Srq])]
fn transports_share_one_srq() {
    let setup = Setup::of(Rc);
    let (rc, srq) = served(&setup, 3, 1);
    let ud = another_pair(&Setup::on(setup.nic(), Ud), &rc.remote.domain, &srq);
    for pair in [&rc, &ud, &ud, &rc, &ud, &rc] {
        pair.transfer(Op::SendImm, 100).succeeds();
    }
}

/// Receives that many threads post at once are all there, each once, and there is no other.
#[conformance(required, replaces = "SrqMultiThreadTest.MultiThreadedSrqLoopback", needs = [Srq])]
fn threads_post_to_one_srq() {
    const EACH: usize = 16;
    let threads = scaled(50, 6);
    let setup = Setup::of(Rc).link(|attr| (attr.min_rnr_timer, attr.rnr_retry) = (1, 1));
    let pool = Pool::new(setup.nic(), threads * EACH, 8);
    let (pool, start) = (&pool, &std::sync::Barrier::new(threads));
    thread::scope(|scope| {
        for first in 0..threads {
            scope.spawn(move || {
                start.wait();
                (0..EACH).for_each(|n| pool.post(first + n * threads));
            });
        }
    });

    let pairs = pool.pairs(&setup, 1);
    for _ in 0..threads {
        pool.exchange(&pairs, EACH);
    }
    pairs[0].transfer(Op::Send, 8).without_receive().fails_with(RnrRetryExcErr);
}

/// Threads with a QP and a CQ each consume and replenish one SRQ, and every message arrives whole and in order.
#[conformance(required, replaces = "SrqMultiThreadTest.MultiThreadedMultiQpSingleSrq", needs = [Srq])]
fn threads_consume_and_refill_one_srq() {
    let (threads, each, rounds) = scaled((16, 16, 200), (4, 8, 4));
    let setup = Setup::of(Rc).link(|attr| attr.rnr_retry = 7);
    let pool = Pool::new(setup.nic(), threads * each, 4096).stocked();
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| pool.churn(&pool.pairs(&setup, 1), each, rounds));
        }
    });
}

/// Threads with a context and an SRQ each, shared by many QPs, get only their own messages, in each QP's order.
#[conformance(required, replaces = "SrqMultiThreadTest.MultiThreadedMultiSrq", needs = [Srq])]
fn threads_run_an_srq_each() {
    let (threads, qps, rounds) = scaled((4, 16, 200), (2, 4, 5));
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let setup = Setup::of(Rc).link(|attr| attr.rnr_retry = 7);
                let pool = Pool::new(setup.nic(), 2 * qps, 8192).stocked();
                pool.churn(&pool.pairs(&setup, qps), 2, rounds);
            });
        }
    });
}
