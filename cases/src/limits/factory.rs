//! Makes small objects of any kind, and knows how many this process has room for.

use std::collections::HashSet;

use fixtures::prelude::*;
use verbs::{Cq, Memory, SrqAttr};

use super::proc_figure;

/// A kind of object that the device counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Pd,
    Cq,
    ExtendedCq,
    /// Classic and, where the NIC has them, extended CQs in turn.
    MixedCq,
    Mr,
    Mw,
    Ah,
    Qp,
    Srq,
}

/// An object of any kind.
pub struct Object {
    handle: Box<dyn Handle + Send + Sync>,
    /// What names it on the wire: a QP number or a key.
    number: Option<u32>,
}

impl Object {
    fn new(handle: impl Handle + Send + Sync + 'static, number: Option<u32>) -> Self {
        Self { handle: Box::new(handle), number }
    }

    pub fn destroy(&self) -> verbs::Result<()> {
        self.handle.destroy()
    }
}

/// Checks that no two of the objects have the same QP number or key.
#[track_caller]
pub fn have_distinct_numbers(objects: &[Object]) {
    let mut seen = HashSet::new();
    holds("no number or key is given twice", objects.iter().filter_map(|object| object.number).all(|n| seen.insert(n)));
}

/// Makes objects of one kind, all on one context and PD.
pub struct Factory {
    kind: Kind,
    cq: Cq,
    pub domain: Domain,
    /// Regions take turns over its pages, since the kernel counts only so many pins on each.
    memory: Memory,
    window_types: Vec<MwType>,
}

const PAGES: usize = 16;

impl Factory {
    /// Skips if the NIC has no objects of this kind.
    #[track_caller]
    pub fn of(kind: Kind) -> Self {
        let offered = [(MwType::Type2, Feature::WindowType2), (MwType::Type1, Feature::WindowType1)];
        let window_types: Vec<_> =
            offered.into_iter().filter(|&(_, feature)| has(feature)).map(|(kind, _)| kind).collect();
        match kind {
            Kind::ExtendedCq => require(Feature::ExtendedCq),
            Kind::Mw if window_types.is_empty() => require(Feature::WindowType1),
            Kind::Ah => require(Feature::Ud),
            Kind::Srq => require(Feature::Srq),
            _ => {}
        }
        let nic = Nic::open();
        let memory = Memory::new(PAGES * page_size()).expect("a few pages can be mapped");
        Self { kind, cq: nic.cq(10), domain: nic.domain("local"), memory, window_types }
    }

    /// Makes one. Successive values of `serial` take the kind's varieties in turn.
    pub fn make(&self, serial: usize) -> verbs::Result<Object> {
        let (nic, pd) = (&self.domain.nic, &self.domain);
        let cq = |poll| nic.create_cq_for(poll, &CqInit::sized(10));
        Ok(match self.kind {
            Kind::Pd => Object::new(nic.alloc_pd()?, None),
            Kind::ExtendedCq => Object::new(cq(PollApi::Extended)?, None),
            Kind::MixedCq if serial % 2 == 1 && has(Feature::ExtendedCq) => Object::new(cq(PollApi::Extended)?, None),
            Kind::Cq | Kind::MixedCq => Object::new(cq(PollApi::Classic)?, None),
            Kind::Mr => {
                let mr = pd.reg_mr(&self.memory, serial % PAGES * page_size(), page_size(), ALL_RIGHTS)?;
                Object::new(mr.clone(), Some(mr.rkey()))
            }
            Kind::Mw => {
                let mw = pd.alloc_mw(self.window_types[serial % self.window_types.len()])?;
                Object::new(mw.clone(), Some(mw.rkey()))
            }
            Kind::Ah => Object::new(pd.create_ah(&target().address.ah_attr())?, None),
            Kind::Qp => {
                let cap =
                    QpCaps { max_send_wr: 4, max_recv_wr: 4, max_send_sge: 1, max_recv_sge: 1, max_inline_data: 0 };
                let qp = pd.create_qp(&QpInit::new(Rc, &self.cq, cap))?;
                Object::new(qp.clone(), Some(qp.qp_num()))
            }
            Kind::Srq => Object::new(pd.create_srq(SrqAttr { max_wr: 4, max_sge: 1, srq_limit: 0 }, 0)?, None),
        })
    }

    /// How many the device says it can have.
    pub fn advertised(&self) -> usize {
        let limits = self.domain.nic.limits();
        let limit = match self.kind {
            Kind::Pd => limits.max_pd,
            Kind::Cq | Kind::ExtendedCq | Kind::MixedCq => limits.max_cq,
            Kind::Mr => limits.max_mr,
            Kind::Mw => limits.max_mw,
            Kind::Ah => limits.max_ah,
            Kind::Qp => limits.max_qp,
            Kind::Srq => limits.max_srq,
        };
        limit.max(0) as usize
    }

    /// How many fit, by a generous estimate, in a quarter of the free memory and half the process's own limits.
    pub fn room(&self) -> usize {
        let (pages, mappings) = match self.kind {
            Kind::Pd | Kind::Mw | Kind::Ah => (0, 0),
            Kind::Mr => (1, 0),
            Kind::Cq | Kind::ExtendedCq | Kind::MixedCq | Kind::Srq => (2, 1),
            Kind::Qp => (4, 2),
        };
        let bytes = pages * page_size();
        let free = proc_figure("/proc/meminfo", "MemAvailable:").map(|kib| kib * 1024 / 4 / (bytes + 2048));
        let lockable = target().memlock.and_then(|limit| (limit as usize / 2).checked_div(bytes));
        let mappable =
            proc_figure("/proc/sys/vm/max_map_count", "").and_then(|limit| (limit / 2).checked_div(mappings));
        [free, lockable, mappable].into_iter().flatten().min().unwrap_or(1000)
    }

    /// Checks that nothing still counts as using the PD or the CQ, by destroying them.
    #[track_caller]
    pub fn is_left_unused(&self) {
        self.cq.destroy().is_accepted("destroying the CQ afterwards");
        self.domain.destroy().is_accepted("freeing the PD afterwards");
    }
}
