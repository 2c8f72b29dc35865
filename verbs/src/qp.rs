//! Queue pairs: their creation, attributes and multicast groups.

use std::ptr::{self, NonNull};
use std::sync::Arc;

use rdma_sys as sys;

use crate::error::{self, Result};
use crate::handle::{Owned, handle, zeroed};
use crate::pd::in_pd;
use crate::{Cq, Gid, Pd, QpAttr, QpMask, QpState, QpType, SendOps, Srq, inlines};

/// The sizes of a QP's queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QpCaps {
    pub max_send_wr: u32,
    pub max_recv_wr: u32,
    pub max_send_sge: u32,
    pub max_recv_sge: u32,
    pub max_inline_data: u32,
}

impl QpCaps {
    pub(crate) fn raw(self) -> sys::ibv_qp_cap {
        let Self { max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data } = self;
        sys::ibv_qp_cap { max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data }
    }

    pub(crate) fn from_raw(raw: sys::ibv_qp_cap) -> Self {
        let sys::ibv_qp_cap { max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data } = raw;
        Self { max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data }
    }
}

/// What a QP is made from.
#[derive(Clone, Debug)]
pub struct QpInit {
    pub qp_type: QpType,
    pub send_cq: Cq,
    pub recv_cq: Cq,
    pub srq: Option<Srq>,
    pub cap: QpCaps,
    pub sq_sig_all: bool,
    pub qp_context: usize,
}

impl QpInit {
    /// A QP with one CQ for both queues and no SRQ.
    pub fn new(qp_type: QpType, cq: &Cq, cap: QpCaps) -> Self {
        Self { qp_type, send_cq: cq.clone(), recv_cq: cq.clone(), srq: None, cap, sq_sig_all: false, qp_context: 0 }
    }

    pub(crate) fn raw(&self) -> sys::ibv_qp_init_attr {
        sys::ibv_qp_init_attr {
            qp_context: self.qp_context as *mut _,
            send_cq: self.send_cq.owned.raw(),
            recv_cq: self.recv_cq.owned.raw(),
            srq: self.srq.as_ref().map_or(ptr::null_mut(), |srq| srq.owned.raw()),
            cap: self.cap.raw(),
            qp_type: self.qp_type.raw(),
            sq_sig_all: self.sq_sig_all.into(),
        }
    }

    fn raw_ex(&self) -> sys::ibv_qp_init_attr_ex {
        let sys::ibv_qp_init_attr { qp_context, send_cq, recv_cq, srq, cap, qp_type, sq_sig_all } = self.raw();
        sys::ibv_qp_init_attr_ex { qp_context, send_cq, recv_cq, srq, cap, qp_type, sq_sig_all, ..zeroed() }
    }
}

/// What `ibv_query_qp` returns.
#[derive(Clone, Copy, Debug)]
pub struct QpQuery {
    pub attr: QpAttr,
    /// From the creation attributes, like the next two.
    pub init_cap: QpCaps,
    pub qp_type: QpType,
    pub sq_sig_all: bool,
    /// Whether the creation attributes name the QP's own CQs, SRQ and `qp_context`.
    pub names_its_queues: bool,
}

/// A queue pair.
#[derive(Clone)]
pub struct Qp {
    pub(crate) owned: Arc<Owned<sys::ibv_qp>>,
    pub(crate) send_ops: SendOps,
    granted: QpCaps,
    qp_num: u32,
}
handle!(Qp, corruptible);
in_pd!(Qp);

impl Pd {
    pub fn create_qp(&self, init: &QpInit) -> Result<Qp> {
        // Old versions of libibverbs read the padding at the end of `ibv_qp_init_attr` as the extended struct's
        // `comp_mask`, so that struct is passed, in which those bytes are zero.
        let mut attr = init.raw_ex();
        // SAFETY: the PD and the queues in `attr` are alive, and the extended struct begins with the classic one.
        let create = || unsafe { sys::ibv_create_qp(self.owned.raw(), (&raw mut attr).cast()) };
        let raw = error::pointer("ibv_create_qp", create)?;
        Ok(self.adopt_qp(raw, init, attr.cap, SendOps::empty()))
    }

    /// A QP that may also post `send_ops` through `ibv_wr_*`.
    pub fn create_qp_ex(&self, init: &QpInit, send_ops: SendOps) -> Result<Qp> {
        use sys::ibv_qp_init_attr_mask as Mask;
        let mut attr = init.raw_ex();
        (attr.pd, attr.comp_mask) = (self.owned.raw(), Mask::IBV_QP_INIT_ATTR_PD.0);
        if !send_ops.is_empty() {
            attr.comp_mask |= Mask::IBV_QP_INIT_ATTR_SEND_OPS_FLAGS.0;
            attr.send_ops_flags = send_ops.bits().into();
        }
        // SAFETY: the PD, its context and the queues in `attr` are alive.
        let create = || unsafe { inlines::ibv_create_qp_ex(self.raw_context(), &mut attr) };
        let raw = error::pointer("ibv_create_qp_ex", create)?;
        Ok(self.adopt_qp(raw, init, attr.cap, send_ops))
    }

    fn adopt_qp(&self, raw: NonNull<sys::ibv_qp>, init: &QpInit, granted: sys::ibv_qp_cap, send_ops: SendOps) -> Qp {
        self.hold_qp(Owned::new(raw, "ibv_destroy_qp", sys::ibv_destroy_qp), init, granted, send_ops)
    }

    pub(crate) fn hold_qp(
        &self,
        owned: Arc<Owned<sys::ibv_qp>>,
        init: &QpInit,
        granted: sys::ibv_qp_cap,
        send_ops: SendOps,
    ) -> Qp {
        if let Some(srq) = &init.srq {
            owned.hold(&srq.owned);
        }
        owned.hold(&init.send_cq.owned);
        owned.hold(&init.recv_cq.owned);
        owned.hold(&self.owned);
        Qp { qp_num: owned.field(|qp| qp.qp_num), owned, send_ops, granted: QpCaps::from_raw(granted) }
    }
}

fn same_queues(qp: &sys::ibv_qp, init: &sys::ibv_qp_init_attr) -> bool {
    (qp.send_cq, qp.recv_cq, qp.srq, qp.qp_context) == (init.send_cq, init.recv_cq, init.srq, init.qp_context)
}

impl Qp {
    /// Its number, which stays readable after `destroy`.
    pub fn qp_num(&self) -> u32 {
        self.qp_num
    }

    /// The capabilities that creation wrote back.
    pub fn granted(&self) -> QpCaps {
        self.granted
    }

    /// What it may post through `ibv_wr_*`.
    pub fn send_ops(&self) -> SendOps {
        self.send_ops
    }

    /// `qp->state`: the last state that libibverbs saw.
    pub fn cached_state(&self) -> QpState {
        QpState::from_raw(self.owned.field(|qp| qp.state))
    }

    /// Whether the C struct names the type, queues and `qp_context` of `init`.
    pub fn is_made_from(&self, init: &QpInit) -> bool {
        self.owned.field(|qp| same_queues(qp, &init.raw()) && qp.qp_type == init.qp_type.raw())
    }

    pub fn modify(&self, attr: &QpAttr, mask: QpMask) -> Result<()> {
        tracing::debug!("QP {:#x}: modify {mask} ({})", self.qp_num, attr.qp_state);
        let mut attr = attr.raw();
        // SAFETY: the QP is alive, and `attr` outlives the call.
        error::status("ibv_modify_qp", || unsafe {
            sys::ibv_modify_qp(self.owned.raw(), &mut attr, mask.bits() as i32)
        })
    }

    pub fn query(&self, mask: QpMask) -> Result<QpQuery> {
        let (mut attr, mut init): (sys::ibv_qp_attr, sys::ibv_qp_init_attr) = (zeroed(), zeroed());
        // SAFETY: the QP is alive, and both structs are writable.
        let query = || unsafe { sys::ibv_query_qp(self.owned.raw(), &mut attr, mask.bits() as i32, &mut init) };
        error::status("ibv_query_qp", query)?;
        Ok(QpQuery {
            attr: QpAttr::from_raw(&attr),
            init_cap: QpCaps::from_raw(init.cap),
            qp_type: QpType::from_raw(init.qp_type),
            sq_sig_all: init.sq_sig_all != 0,
            names_its_queues: self.owned.field(|qp| same_queues(qp, &init)),
        })
    }

    pub fn query_state(&self) -> Result<QpState> {
        Ok(self.query(QpMask::STATE)?.attr.qp_state)
    }

    pub fn attach_mcast(&self, group: Gid, lid: u16) -> Result<()> {
        // SAFETY: the QP is alive, and the GID outlives the call.
        error::status("ibv_attach_mcast", || unsafe { sys::ibv_attach_mcast(self.owned.raw(), &group.raw(), lid) })
    }

    pub fn detach_mcast(&self, group: Gid, lid: u16) -> Result<()> {
        // SAFETY: the QP is alive, and the GID outlives the call.
        error::status("ibv_detach_mcast", || unsafe { sys::ibv_detach_mcast(self.owned.raw(), &group.raw(), lid) })
    }
}
