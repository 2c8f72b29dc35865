//! The QPs of a workload: making, connecting and destroying them.

use std::collections::{BTreeMap, VecDeque};

use fixtures::{Checked, Link, Op, PostApi, QKEY, has};
use harness::{Feature, check};
use verbs::{Ah, Cq, Handle, Qp, QpAttr, QpCaps, QpInit, QpState, QpType, SendOps, UdAddress};

use crate::arena::Place;
use crate::engine::afford;
use crate::{Cqs, Direction, Receives, Traffic};

/// A posted receive.
pub(crate) struct Landing {
    pub(crate) wr_id: u64,
    pub(crate) place: Place,
}

/// A receive queue, of one QP or shared.
#[derive(Default)]
pub(crate) struct Inbox {
    pub(crate) posted: VecDeque<Landing>,
    /// The messages on their way that need one of its receives.
    pub(crate) owed: usize,
}

/// A QP that another sends to.
#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) qp_num: u32,
    pub(crate) datagram: Option<UdAddress>,
}

/// One QP, and what it has in flight.
pub(crate) struct Node {
    pub(crate) qp: Qp,
    pub(crate) transport: QpType,
    pub(crate) send_cq: Cq,
    pub(crate) recv_cq: Cq,
    /// The other end, if it is connected.
    pub(crate) peer: Option<u32>,
    pub(crate) ops: Vec<Op>,
    pub(crate) routes: Vec<Route>,
    /// The requests that it has yet to post.
    pub(crate) quota: u64,
    /// Its requests in flight.
    pub(crate) open: usize,
    /// Whether it is in the workload's queue of ready QPs.
    pub(crate) scheduled: bool,
    /// Its requests that have not completed, oldest first.
    pub(crate) sending: VecDeque<u64>,
    /// For each QP that sends to it, the messages that have not arrived, oldest first.
    pub(crate) due: BTreeMap<u32, VecDeque<u64>>,
    pub(crate) inbox: Inbox,
}

impl Node {
    pub(crate) fn sends(&self) -> bool {
        !self.routes.is_empty()
    }
}

/// Two QPs of a workload that send to each other alone.
#[derive(Debug)]
pub struct Connection([u32; 2]);

/// Which address handles the datagrams of a mesh go through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handles {
    One,
    OnePerRoute,
}

fn send_op(op: Op) -> SendOps {
    match op {
        Op::Send => SendOps::SEND,
        Op::SendImm => SendOps::SEND_WITH_IMM,
        Op::Write => SendOps::RDMA_WRITE,
        Op::WriteImm => SendOps::RDMA_WRITE_WITH_IMM,
        Op::Read => SendOps::RDMA_READ,
        Op::FetchAdd => SendOps::ATOMIC_FETCH_AND_ADD,
        Op::CompareSwap => SendOps::ATOMIC_CMP_AND_SWP,
        Op::AtomicWrite => SendOps::ATOMIC_WRITE,
    }
}

/// Those of `ops` that the transport and the NIC have. Skips if that leaves none.
#[track_caller]
fn available(transport: QpType, ops: &[Op]) -> Vec<Op> {
    let is_available = |op: &Op| match op {
        Op::Send | Op::SendImm => true,
        Op::Write | Op::WriteImm => transport != QpType::Ud,
        Op::Read => transport == QpType::Rc,
        Op::FetchAdd | Op::CompareSwap => transport == QpType::Rc && has(Feature::Atomics),
        Op::AtomicWrite => false,
    };
    let left: Vec<Op> = ops.iter().copied().filter(is_available).collect();
    if left.is_empty() {
        ops.iter().for_each(|op| op.require());
    }
    assert!(!left.is_empty(), "{transport} has none of {ops:?}");
    left
}

impl Traffic {
    /// Adds pairs of QPs. Each request is drawn from those of `ops` that the transport and the NIC have.
    #[track_caller]
    pub fn connect(&mut self, pairs: usize, transport: QpType, ops: &[Op]) -> Vec<Connection> {
        let ops = available(transport, ops);
        let mut connections = Vec::new();
        for _ in 0..pairs {
            let ends = [self.add_qp(transport, &ops, 1), self.add_qp(transport, &ops, 1)];
            // With PSNs of its own, a connection takes no packet that was meant for an earlier one.
            let psn = self.random.u32(..1 << 24);
            for (own, peer) in [(ends[0], ends[1]), (ends[1], ends[0])] {
                self.start(own, peer, psn);
                if own == ends[0] || self.plan.direction == Direction::BothWays {
                    let ah = (transport == QpType::Ud).then(|| self.domain.ah());
                    self.add_route(own, peer, ah);
                }
            }
            connections.push(Connection(ends));
        }
        connections
    }

    /// Adds UD QPs, of which each sender addresses each datagram to any of the receivers.
    #[track_caller]
    pub fn mesh(&mut self, senders: usize, receivers: usize, handles: Handles, ops: &[Op]) {
        let ops = available(QpType::Ud, ops);
        let mut add = |fan_in| {
            let qp_num = self.add_qp(QpType::Ud, &ops, fan_in);
            self.start(qp_num, qp_num, 0);
            qp_num
        };
        let receivers: Vec<u32> = (0..receivers).map(|_| add(senders)).collect();
        let senders: Vec<u32> = (0..senders).map(|_| add(1)).collect();
        let shared = (handles == Handles::One).then(|| self.domain.ah());
        for &sender in &senders {
            for &receiver in &receivers {
                let ah = shared.clone().unwrap_or_else(|| self.domain.ah());
                self.add_route(sender, receiver, Some(ah));
            }
        }
    }

    fn add_route(&mut self, from: u32, qp_num: u32, ah: Option<Ah>) {
        let datagram = ah.map(|ah| UdAddress { ah, qp_num, qkey: QKEY });
        self.node(from).routes.push(Route { qp_num, datagram });
    }

    /// Makes a QP with room for the messages of `fan_in` senders.
    #[track_caller]
    fn add_qp(&mut self, transport: QpType, ops: &[Op], fan_in: usize) -> u32 {
        match transport {
            QpType::Uc => check::require(Feature::Uc),
            QpType::Ud => check::require(Feature::Ud),
            _ => {}
        }
        assert!(transport == QpType::Rc || self.plan.receives == Receives::Early, "only RC waits for a receive");
        let (sends, receives) = (self.plan.depth, (fan_in * self.plan.depth).min(self.plan.in_flight));
        let (send_cq, recv_cq) = match self.plan.cqs {
            Cqs::Shared => (self.cqs[0].clone(), self.cqs[0].clone()),
            Cqs::Split => (self.cqs[0].clone(), self.cqs[1].clone()),
            Cqs::Own => {
                let cq = self.add_cq(sends + receives);
                (cq.clone(), cq)
            }
        };
        let (max_send_wr, max_recv_wr, max_inline_data) = (sends as u32, receives as u32, self.plan.inline);
        let cap = QpCaps { max_send_wr, max_recv_wr, max_send_sge: 1, max_recv_sge: 1, max_inline_data };
        let srq = self.srq.as_ref().map(|(srq, _)| srq.clone());
        let qp = self.create_qp(QpInit { recv_cq: recv_cq.clone(), srq, ..QpInit::new(transport, &send_cq, cap) }, ops);

        let qp_num = qp.qp_num();
        let node = Node {
            qp,
            transport,
            send_cq,
            recv_cq,
            peer: None,
            ops: ops.to_vec(),
            routes: Vec::new(),
            quota: 0,
            open: 0,
            scheduled: false,
            sending: VecDeque::new(),
            due: BTreeMap::new(),
            inbox: Inbox::default(),
        };
        if self.nodes.insert(qp_num, node).is_some() {
            check::fail("QP number", "one that no other QP has", "taken");
            check::stop();
        }
        qp_num
    }

    #[track_caller]
    fn create_qp(&self, mut init: QpInit, ops: &[Op]) -> Qp {
        let create = |init: &QpInit| match self.plan.post {
            PostApi::Classic => self.domain.create_qp(init),
            PostApi::Wr => {
                check::require(Feature::WrApi);
                self.domain.create_qp_ex(init, ops.iter().copied().map(send_op).collect())
            }
        };
        match create(&init) {
            // No verb tells how much inline data a NIC takes.
            Err(_) if init.cap.max_inline_data > 0 => {
                init.cap.max_inline_data = 0;
                afford(create(&init))
            }
            made => afford(made),
        }
    }

    /// Takes a QP to RTS.
    #[track_caller]
    fn start(&mut self, qp_num: u32, peer: u32, psn: u32) {
        let usual = Link::attributes(self.domain.nic.limits());
        let mut attr = QpAttr { dest_qp_num: peer, rq_psn: psn, sq_psn: psn, path_mtu: self.plan.path_mtu, ..usual };
        if self.plan.receives == Receives::Late {
            // The shortest wait, as often as it takes.
            (attr.min_rnr_timer, attr.rnr_retry) = (1, 7);
        }
        let node = self.node(qp_num);
        node.peer = (node.transport != QpType::Ud).then_some(peer);
        for qp_state in [QpState::Init, QpState::Rtr, QpState::Rts] {
            node.qp.modify(&QpAttr { qp_state, ..attr }, Link::required(node.transport, qp_state)).must();
        }
    }

    /// Lets a connection finish what it has in flight, and destroys it. The other QPs work on meanwhile.
    #[track_caller]
    pub fn close(&mut self, connection: Connection) {
        let ends = connection.0;
        for qp_num in ends {
            self.node(qp_num).quota = 0;
        }
        self.work_until(|traffic| ends.iter().all(|qp_num| traffic.nodes[qp_num].open == 0));
        self.remove(ends, &[]);
    }

    /// Destroys a connection with its requests in flight. Their completions may stay in a shared CQ or vanish.
    #[track_caller]
    pub fn abort(&mut self, connection: Connection) {
        assert!(self.srq.is_none(), "nothing tells which receives of an SRQ a destroyed QP has taken");
        self.remove(connection.0, &connection.0);
    }

    #[track_caller]
    fn remove(&mut self, ends: [u32; 2], interrupted: &[u32]) {
        let nodes = ends.map(|qp_num| self.nodes.remove(&qp_num).expect("a connection is destroyed once"));
        for node in &nodes {
            node.qp.destroy().must();
        }
        self.ready.retain(|qp_num| !ends.contains(qp_num));
        self.starved.retain(|qp_num| !ends.contains(qp_num));
        // A new QP may get one of these numbers, so their completions must be gone first.
        self.drain_all(interrupted);

        for (_, flight) in self.flights.extract_if(.., |_, flight| ends.contains(&flight.from)) {
            self.near.release(flight.near, flight.size);
            flight.far.into_iter().for_each(|far| self.far.release(far, flight.size));
        }
        let room = self.landing_bytes();
        for node in nodes {
            node.inbox.posted.into_iter().for_each(|landing| self.far.release(landing.place, room));
            self.cqs.retain(|cq| self.plan.cqs != Cqs::Own || *cq != node.send_cq);
        }
    }
}
