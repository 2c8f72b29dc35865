//! Threads that walk over the same objects at once. No order can be predicted, so only invariants are checked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::thread;

use fixtures::prelude::*;
use harness::{check, setting};
use proptest::prelude::RngExt;
use proptest::test_runner::{Config, RngSeed, TestRng, TestRunner};
use verbs::{Completion, Cq, Memory, Mr, Pd, Qp, RecvWr, Remote, SendOp, SendWr, Sge};

use super::pace;

const THREADS: usize = 4;
const LINKS: usize = 3;
/// How many requests each thread may have in flight.
const BURST: usize = 3;
const DEPTH: u32 = (THREADS * BURST) as u32;
const SLOT: usize = 1200;
/// After the shared counter come a source and a destination for each request, then a buffer for each receive.
const FIRST_SLOT: usize = 64;
const FIRST_INBOX: usize = FIRST_SLOT + 2 * SLOT * THREADS * BURST;
const INBOXES: usize = LINKS * DEPTH as usize;
const RECEIVE_BIT: u64 = 1 << 63;

/// What all threads share: one PD, one CQ, one region and a few connections.
struct Commons {
    links: Vec<[Qp; 2]>,
    mr: Mr,
    cq: Cq,
    pd: Pd,
    nic: Nic,
    memory: Memory,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    /// Requests by `wr_id`, each with its completion once some thread has polled it.
    requests: BTreeMap<u64, Option<Completion>>,
    /// The payloads of SENDs that are under way, by their immediates.
    messages: BTreeMap<u32, Vec<u8>>,
    /// The old values that FETCH_ADDs returned.
    tickets: Vec<u64>,
}

impl Commons {
    fn open() -> Self {
        let nic = Nic::open();
        let (pd, cq) = (nic.alloc_pd().must(), nic.cq(4 * DEPTH as i32));
        let memory = Memory::new(FIRST_INBOX + INBOXES * SLOT).expect("the memory is small");
        let mr = pd.reg_mr(&memory, 0, memory.size(), Self::rights()).must();
        let mut commons = Self { links: Vec::new(), mr, cq, pd, nic, memory, books: Mutex::default() };
        commons.links = (0..LINKS).map(|_| commons.connect()).collect();
        (0..INBOXES).for_each(|inbox| commons.post_receive(inbox));
        commons
    }

    fn rights() -> Access {
        let unknown = if has(Feature::Atomics) { Access::empty() } else { Access::REMOTE_ATOMIC };
        (Access::LOCAL_WRITE | Access::REMOTE) - unknown
    }

    fn books(&self) -> std::sync::MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    fn connect(&self) -> [Qp; 2] {
        let caps =
            QpCaps { max_send_wr: DEPTH, max_recv_wr: DEPTH, max_send_sge: 1, max_recv_sge: 1, max_inline_data: 0 };
        let qps = [(); 2].map(|()| self.pd.create_qp(&QpInit::new(Rc, &self.cq, caps)).must());
        for (qp, peer) in qps.iter().zip(qps.iter().rev()) {
            for qp_state in [QpState::Init, QpState::Rtr, QpState::Rts] {
                // Receives are posted again by whoever polls them, so a sender may have to wait for that.
                let attr = QpAttr {
                    qp_state,
                    dest_qp_num: peer.qp_num(),
                    rnr_retry: 7,
                    ..Link::attributes(self.nic.limits())
                };
                qp.modify(&attr, Link::required(Rc, qp_state)).must();
            }
        }
        qps
    }

    fn sge(&self, offset: usize, length: usize) -> Sge {
        Sge { addr: self.memory.addr() + offset as u64, length: length as u32, lkey: self.mr.lkey() }
    }

    fn post_receive(&self, inbox: usize) {
        let sges = vec![self.sge(FIRST_INBOX + inbox * SLOT, SLOT)];
        self.links[inbox % LINKS][1].post_recv(&[RecvWr { wr_id: RECEIVE_BIT | inbox as u64, sges }]).must();
    }

    /// Takes completions on behalf of every thread.
    fn poll(&self) {
        for completion in self.cq.poll(4).must() {
            if completion.wr_id & RECEIVE_BIT == 0 {
                let earlier = self.books().requests.get_mut(&completion.wr_id).map(|entry| entry.replace(completion));
                holds("a completion answers a pending request, once", earlier == Some(None));
                continue;
            }
            let inbox = (completion.wr_id - RECEIVE_BIT) as usize;
            if !(expect("RECV status", completion.status).is(Success)
                && holds("a receive has its wr_id", inbox < INBOXES))
            {
                check::stop();
            }
            let arrived = self.memory.read(FIRST_INBOX + inbox * SLOT, SLOT.min(completion.byte_len as usize));
            let sent = self.books().messages.remove(&completion.imm_data);
            holds("a message arrives once and whole", sent == Some(arrived));
            expect("RECV qp_num", completion.qp_num).is_same_as(self.links[inbox % LINKS][1].qp_num());
            self.post_receive(inbox);
        }
    }

    /// Polls until `probe` finds something. Stops if it does not, or if another thread has failed.
    fn poll_until<T>(&self, statement: &str, probe: impl Fn(&mut Books) -> Option<T>) -> T {
        let deadline = Link::deadline(&Link::attributes(self.nic.limits()), self.nic.limits());
        let found = wait::within(deadline, || {
            if check::has_failed() {
                check::stop();
            }
            self.poll();
            probe(&mut self.books())
        });
        holds(statement, found.is_some());
        found.unwrap_or_else(|| check::stop())
    }
}

/// One thread's walk.
struct Walker<'a> {
    commons: &'a Commons,
    thread: usize,
    dice: TestRng,
    posted: u32,
    /// Objects of its own, which come and go while the others work.
    own_link: Option<[Qp; 2]>,
    own_mr: Option<Mr>,
}

/// A request in flight, and what it must have done when it completes.
struct Flight {
    wr_id: u64,
    qp_num: u32,
    opcode: WcOpcode,
    destination: usize,
    payload: Vec<u8>,
}

impl Walker<'_> {
    fn turn(&mut self) {
        let Commons { pd, memory, .. } = self.commons;
        match self.dice.random_range(0..12) {
            0 => self.own_link = self.own_link.is_none().then(|| self.commons.connect()),
            1 | 2 => self.own_mr = Some(pd.reg_mr(memory, 0, FIRST_INBOX, Commons::rights()).must()),
            _ => {}
        }
        let flights: Vec<Flight> = (0..self.dice.random_range(1..=BURST)).map(|slot| self.post(slot)).collect();
        flights.into_iter().for_each(|flight| self.land(flight));
    }

    fn post(&mut self, slot: usize) -> Flight {
        let commons = self.commons;
        let source = FIRST_SLOT + 2 * SLOT * (self.thread * BURST + slot);
        let (destination, payload) = (source + SLOT, fresh_bytes(self.dice.random_range(1..=SLOT)));
        commons.memory.write(source, &payload);
        self.posted += 1;
        let number = self.posted.wrapping_mul(THREADS as u32) + self.thread as u32;
        let rkey = self.own_mr.as_ref().unwrap_or(&commons.mr).rkey();
        let remote = |offset: usize| Remote { addr: commons.memory.addr() + offset as u64, rkey };
        let (from, into) = (commons.sge(source, payload.len()), commons.sge(destination, payload.len()));
        let (opcode, op, sge) = match self.dice.random_range(0..4) {
            0 if has(Feature::Atomics) => {
                (WcOpcode::FetchAdd, SendOp::FetchAdd { at: remote(0), add: 1 }, Sge { length: 8, ..into })
            }
            1 => (WcOpcode::RdmaRead, SendOp::Read { from: remote(source) }, into),
            2 => (WcOpcode::RdmaWrite, SendOp::Write { to: remote(destination) }, from),
            _ => (WcOpcode::Send, SendOp::SendWithImm { imm: number }, from),
        };
        let own = self.own_link.as_ref().filter(|_| opcode != WcOpcode::Send && self.dice.random_bool(0.3));
        let [qp, _] = own.unwrap_or(&commons.links[self.dice.random_range(0..LINKS)]);
        let wr_id = u64::from(number) << 24 | 1;
        commons.books().requests.insert(wr_id, None);
        commons.books().messages.extend((opcode == WcOpcode::Send).then(|| (number, payload.clone())));
        qp.post_send(&[SendWr::new(wr_id, op, vec![sge])]).must();
        Flight { wr_id, qp_num: qp.qp_num(), opcode, destination, payload }
    }

    fn land(&self, Flight { wr_id, qp_num, opcode, destination, payload }: Flight) {
        let Commons { memory, .. } = self.commons;
        let completion = self.commons.poll_until("every request completes", |books| books.requests[&wr_id]);
        self.commons.books().requests.remove(&wr_id);
        expect("status", completion.status).is(Success);
        expect("opcode", completion.opcode).is(opcode);
        expect("qp_num", completion.qp_num).is_same_as(qp_num);
        if opcode == WcOpcode::FetchAdd {
            let ticket = memory.read(destination, 8).try_into().expect("8 bytes were read");
            self.commons.books().tickets.push(u64::from_ne_bytes(ticket));
        } else if opcode != WcOpcode::Send {
            wait::becomes("the payload is in place", true, || memory.read(destination, payload.len()) == payload);
        }
    }
}

/// While threads post to the same QPs, poll the same CQ, and create and destroy objects, every request completes
/// once, every payload arrives whole, and no two FETCH_ADDs return the same value.
#[conformance(required, soaks, seconds = 120)]
fn shared_objects_keep_their_invariants() {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(setting().seed), ..Config::default() });
    for _ in pace::rounds(1, "rounds").take_while(|_| !check::has_failed()) {
        let commons = &Commons::open();
        thread::scope(|scope| {
            for thread in 0..THREADS {
                let mut walker =
                    Walker { commons, thread, dice: runner.new_rng(), posted: 0, own_link: None, own_mr: None };
                scope.spawn(move || (0..scaled(2000, 60)).for_each(|_| walker.turn()));
            }
        });
        commons.poll_until("every message is received", |books| books.messages.is_empty().then_some(()));
        let tickets = std::mem::take(&mut commons.books().tickets);
        let count = tickets.len() as u64;
        holds("FETCH_ADDs return each value once", BTreeSet::from_iter(tickets).into_iter().eq(0..count));
        wait::becomes("the counter is the number of FETCH_ADDs", true, || {
            commons.memory.read(0, 8) == count.to_ne_bytes()
        });
        holds("no completion is left over", commons.cq.poll(1).must().is_empty());
    }
}
