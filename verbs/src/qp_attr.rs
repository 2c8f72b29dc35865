//! The attributes of a QP.

use rdma_sys::ibv_qp_attr;

use crate::handle::zeroed;
use crate::{Access, AhAttr, MigState, Mtu, QpCaps, QpState};

/// `struct ibv_qp_attr`, field for field. A mask says which fields count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QpAttr {
    pub qp_state: QpState,
    pub cur_qp_state: QpState,
    pub path_mtu: Mtu,
    pub path_mig_state: MigState,
    pub cap: QpCaps,
    pub ah_attr: AhAttr,
    pub alt_ah_attr: AhAttr,
    pub qp_access_flags: Access,
    pub qkey: u32,
    pub rq_psn: u32,
    pub sq_psn: u32,
    pub dest_qp_num: u32,
    pub pkey_index: u16,
    pub alt_pkey_index: u16,
    pub en_sqd_async_notify: u8,
    pub sq_draining: u8,
    pub max_rd_atomic: u8,
    pub max_dest_rd_atomic: u8,
    pub min_rnr_timer: u8,
    pub port_num: u8,
    pub timeout: u8,
    pub retry_cnt: u8,
    pub rnr_retry: u8,
    pub alt_port_num: u8,
    pub alt_timeout: u8,
}

impl Default for QpAttr {
    /// All zero, as C programs start.
    fn default() -> Self {
        Self::from_raw(&zeroed())
    }
}

impl QpAttr {
    pub(crate) fn raw(&self) -> ibv_qp_attr {
        ibv_qp_attr {
            qp_state: self.qp_state.raw(),
            cur_qp_state: self.cur_qp_state.raw(),
            path_mtu: self.path_mtu.raw(),
            path_mig_state: self.path_mig_state.raw(),
            cap: self.cap.raw(),
            ah_attr: self.ah_attr.raw(),
            alt_ah_attr: self.alt_ah_attr.raw(),
            qp_access_flags: self.qp_access_flags.bits(),
            qkey: self.qkey,
            rq_psn: self.rq_psn,
            sq_psn: self.sq_psn,
            dest_qp_num: self.dest_qp_num,
            pkey_index: self.pkey_index,
            alt_pkey_index: self.alt_pkey_index,
            en_sqd_async_notify: self.en_sqd_async_notify,
            sq_draining: self.sq_draining,
            max_rd_atomic: self.max_rd_atomic,
            max_dest_rd_atomic: self.max_dest_rd_atomic,
            min_rnr_timer: self.min_rnr_timer,
            port_num: self.port_num,
            timeout: self.timeout,
            retry_cnt: self.retry_cnt,
            rnr_retry: self.rnr_retry,
            alt_port_num: self.alt_port_num,
            alt_timeout: self.alt_timeout,
            ..zeroed()
        }
    }

    pub(crate) fn from_raw(raw: &ibv_qp_attr) -> Self {
        Self {
            qp_state: QpState::from_raw(raw.qp_state),
            cur_qp_state: QpState::from_raw(raw.cur_qp_state),
            path_mtu: Mtu::from_raw(raw.path_mtu),
            path_mig_state: MigState::from_raw(raw.path_mig_state),
            cap: QpCaps::from_raw(raw.cap),
            ah_attr: AhAttr::from_raw(raw.ah_attr),
            alt_ah_attr: AhAttr::from_raw(raw.alt_ah_attr),
            qp_access_flags: Access::from_bits_retain(raw.qp_access_flags),
            qkey: raw.qkey,
            rq_psn: raw.rq_psn,
            sq_psn: raw.sq_psn,
            dest_qp_num: raw.dest_qp_num,
            pkey_index: raw.pkey_index,
            alt_pkey_index: raw.alt_pkey_index,
            en_sqd_async_notify: raw.en_sqd_async_notify,
            sq_draining: raw.sq_draining,
            max_rd_atomic: raw.max_rd_atomic,
            max_dest_rd_atomic: raw.max_dest_rd_atomic,
            min_rnr_timer: raw.min_rnr_timer,
            port_num: raw.port_num,
            timeout: raw.timeout,
            retry_cnt: raw.retry_cnt,
            rnr_retry: raw.rnr_retry,
            alt_port_num: raw.alt_port_num,
            alt_timeout: raw.alt_timeout,
        }
    }
}
