//! What devices and ports say of themselves. Fields have the names and signs of the C structs.

use std::ffi::c_char;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use rdma_sys::{ibv_device_attr, ibv_gid, ibv_gid_entry, ibv_port_attr};
use serde::{Deserialize, Serialize};

use crate::{AtomicCap, DeviceCaps, GidType, LinkLayer, Mtu, PortFlags, PortState};

/// The text in a C character array.
pub(crate) fn text(field: &[c_char]) -> String {
    let bytes: Vec<u8> = field.iter().map(|c| c.to_ne_bytes()[0]).take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// From `ibv_query_device`, with GUIDs in host order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceAttr {
    pub fw_ver: String,
    pub node_guid: u64,
    pub sys_image_guid: u64,
    pub max_mr_size: u64,
    pub page_size_cap: u64,
    pub vendor_id: u32,
    pub vendor_part_id: u32,
    pub hw_ver: u32,
    pub device_cap_flags: DeviceCaps,
    pub atomic_cap: AtomicCap,
    pub max_qp: i32,
    pub max_qp_wr: i32,
    pub max_sge: i32,
    pub max_sge_rd: i32,
    pub max_cq: i32,
    pub max_cqe: i32,
    pub max_mr: i32,
    pub max_pd: i32,
    pub max_qp_rd_atom: i32,
    pub max_res_rd_atom: i32,
    pub max_qp_init_rd_atom: i32,
    pub max_mw: i32,
    pub max_mcast_grp: i32,
    pub max_mcast_qp_attach: i32,
    pub max_total_mcast_qp_attach: i32,
    pub max_ah: i32,
    pub max_srq: i32,
    pub max_srq_wr: i32,
    pub max_srq_sge: i32,
    pub max_pkeys: u16,
    pub local_ca_ack_delay: u8,
    pub phys_port_cnt: u8,
}

impl From<&ibv_device_attr> for DeviceAttr {
    fn from(raw: &ibv_device_attr) -> Self {
        Self {
            fw_ver: text(&raw.fw_ver),
            node_guid: u64::from_be(raw.node_guid),
            sys_image_guid: u64::from_be(raw.sys_image_guid),
            max_mr_size: raw.max_mr_size,
            page_size_cap: raw.page_size_cap,
            vendor_id: raw.vendor_id,
            vendor_part_id: raw.vendor_part_id,
            hw_ver: raw.hw_ver,
            device_cap_flags: DeviceCaps::from_bits_retain(raw.device_cap_flags),
            atomic_cap: AtomicCap::from_raw(raw.atomic_cap),
            max_qp: raw.max_qp,
            max_qp_wr: raw.max_qp_wr,
            max_sge: raw.max_sge,
            max_sge_rd: raw.max_sge_rd,
            max_cq: raw.max_cq,
            max_cqe: raw.max_cqe,
            max_mr: raw.max_mr,
            max_pd: raw.max_pd,
            max_qp_rd_atom: raw.max_qp_rd_atom,
            max_res_rd_atom: raw.max_res_rd_atom,
            max_qp_init_rd_atom: raw.max_qp_init_rd_atom,
            max_mw: raw.max_mw,
            max_mcast_grp: raw.max_mcast_grp,
            max_mcast_qp_attach: raw.max_mcast_qp_attach,
            max_total_mcast_qp_attach: raw.max_total_mcast_qp_attach,
            max_ah: raw.max_ah,
            max_srq: raw.max_srq,
            max_srq_wr: raw.max_srq_wr,
            max_srq_sge: raw.max_srq_sge,
            max_pkeys: raw.max_pkeys,
            local_ca_ack_delay: raw.local_ca_ack_delay,
            phys_port_cnt: raw.phys_port_cnt,
        }
    }
}

/// From `ibv_query_port`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortAttr {
    pub state: PortState,
    pub max_mtu: Mtu,
    pub active_mtu: Mtu,
    pub gid_tbl_len: i32,
    pub port_cap_flags: u32,
    pub max_msg_sz: u32,
    pub bad_pkey_cntr: u32,
    pub qkey_viol_cntr: u32,
    pub pkey_tbl_len: u16,
    pub lid: u16,
    pub sm_lid: u16,
    pub lmc: u8,
    pub max_vl_num: u8,
    pub sm_sl: u8,
    pub subnet_timeout: u8,
    pub active_width: u8,
    pub active_speed: u8,
    pub phys_state: u8,
    pub link_layer: LinkLayer,
    pub flags: PortFlags,
}

impl From<&ibv_port_attr> for PortAttr {
    fn from(raw: &ibv_port_attr) -> Self {
        Self {
            state: PortState::from_raw(raw.state),
            max_mtu: Mtu::from_raw(raw.max_mtu),
            active_mtu: Mtu::from_raw(raw.active_mtu),
            gid_tbl_len: raw.gid_tbl_len,
            port_cap_flags: raw.port_cap_flags,
            max_msg_sz: raw.max_msg_sz,
            bad_pkey_cntr: raw.bad_pkey_cntr,
            qkey_viol_cntr: raw.qkey_viol_cntr,
            pkey_tbl_len: raw.pkey_tbl_len,
            lid: raw.lid,
            sm_lid: raw.sm_lid,
            lmc: raw.lmc,
            max_vl_num: raw.max_vl_num,
            sm_sl: raw.sm_sl,
            subnet_timeout: raw.subnet_timeout,
            active_width: raw.active_width,
            active_speed: raw.active_speed,
            phys_state: raw.phys_state,
            link_layer: LinkLayer::from_raw(raw.link_layer.into()),
            flags: PortFlags::from_bits_retain(raw.flags.into()),
        }
    }
}

/// A port's global address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Gid(pub [u8; 16]);

impl Gid {
    /// The IP address that a RoCE GID stands for.
    pub fn ip(self) -> IpAddr {
        Ipv6Addr::from(self.0).to_canonical()
    }

    pub(crate) fn raw(self) -> ibv_gid {
        ibv_gid { raw: self.0 }
    }

    pub(crate) fn from_raw(gid: ibv_gid) -> Self {
        // SAFETY: both members of the union are 16 plain bytes.
        Self(unsafe { gid.raw })
    }
}

impl From<IpAddr> for Gid {
    fn from(ip: IpAddr) -> Self {
        match ip {
            IpAddr::V4(ip) => Self(ip.to_ipv6_mapped().octets()),
            IpAddr::V6(ip) => Self(ip.octets()),
        }
    }
}

impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ipv6Addr::from(self.0).fmt(f)
    }
}

/// One row of a port's GID table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GidEntry {
    pub gid: Gid,
    pub gid_index: u32,
    pub port_num: u32,
    pub gid_type: GidType,
    /// The net device's index, or 0 where there is none.
    pub ndev_ifindex: u32,
}

impl From<&ibv_gid_entry> for GidEntry {
    fn from(raw: &ibv_gid_entry) -> Self {
        Self {
            gid: Gid::from_raw(raw.gid),
            gid_index: raw.gid_index,
            port_num: raw.port_num,
            gid_type: GidType::from_raw(raw.gid_type),
            ndev_ifindex: raw.ndev_ifindex,
        }
    }
}
