//! The connection manager: event channels and identifiers.

use std::ffi::c_int;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use rdma_sys as sys;

use crate::error::{self, Result};
use crate::handle::{Owned, handle, zeroed};
use crate::{Context, Pd, PortSpace, Qp, QpAttr, QpInit, QpMask, QpState, SendOps};

/// Calls a function of librdmacm, which returns 0, or -1 and sets `errno`.
pub(crate) fn call(name: &'static str, function: impl FnOnce() -> c_int) -> Result<()> {
    error::count(name, function).map(drop)
}

/// A channel for the events of identifiers.
#[derive(Clone)]
pub struct CmChannel {
    pub(crate) owned: Arc<Owned<sys::rdma_event_channel>>,
}
handle!(CmChannel);

unsafe extern "C" fn destroy_channel(channel: *mut sys::rdma_event_channel) -> c_int {
    // SAFETY: `Owned` passes a live channel, once.
    unsafe { sys::rdma_destroy_event_channel(channel) };
    0
}

impl CmChannel {
    pub fn new() -> Result<Self> {
        // SAFETY: it takes no argument.
        let raw = error::pointer("rdma_create_event_channel", || unsafe { sys::rdma_create_event_channel() })?;
        Ok(Self { owned: Owned::new(raw, "rdma_destroy_event_channel", destroy_channel) })
    }

    pub fn create_id(&self, space: PortSpace) -> Result<CmId> {
        let mut id = ptr::null_mut();
        // SAFETY: the channel is alive, and `id` is writable.
        let create = || unsafe { sys::rdma_create_id(self.owned.raw(), &mut id, ptr::null_mut(), space.raw()) };
        call("rdma_create_id", create)?;
        Ok(self.adopt_id(id))
    }

    pub(crate) fn adopt_id(&self, id: *mut sys::rdma_cm_id) -> CmId {
        let raw = NonNull::new(id).expect("librdmacm gave an identifier");
        let owned = Owned::new(raw, "rdma_destroy_id", sys::rdma_destroy_id);
        owned.hold(&self.owned);
        CmId { owned }
    }
}

/// What one side asks of a connection, or is told of the other's wishes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConnParam {
    /// At most 255 bytes.
    pub private_data: Vec<u8>,
    pub responder_resources: u8,
    pub initiator_depth: u8,
    pub flow_control: u8,
    pub retry_count: u8,
    pub rnr_retry_count: u8,
    pub srq: u8,
    pub qp_num: u32,
}

fn length_of(private_data: &[u8]) -> u8 {
    private_data.len().try_into().expect("the length of private data is one byte")
}

impl ConnParam {
    /// The result points into `self`.
    fn raw(&self) -> sys::rdma_conn_param {
        sys::rdma_conn_param {
            private_data: self.private_data.as_ptr().cast(),
            private_data_len: length_of(&self.private_data),
            responder_resources: self.responder_resources,
            initiator_depth: self.initiator_depth,
            flow_control: self.flow_control,
            retry_count: self.retry_count,
            rnr_retry_count: self.rnr_retry_count,
            srq: self.srq,
            qp_num: self.qp_num,
        }
    }
}

/// A setting of an identifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CmOption {
    TypeOfService(u8),
    AckTimeout(u8),
}

const OPTION_ID: c_int = 0;
const OPTION_ID_TOS: c_int = 0;
const OPTION_ID_ACK_TIMEOUT: c_int = 3;

#[cfg(test)]
pub(crate) const OPTIONS: &[(&str, u64)] = &[
    ("RDMA_OPTION_ID", OPTION_ID as u64),
    ("RDMA_OPTION_ID_TOS", OPTION_ID_TOS as u64),
    ("RDMA_OPTION_ID_ACK_TIMEOUT", OPTION_ID_ACK_TIMEOUT as u64),
];

/// A `struct sockaddr` of either IP family.
#[repr(C)]
union SockAddr {
    v4: libc::sockaddr_in,
    v6: libc::sockaddr_in6,
}

impl SockAddr {
    fn new(address: SocketAddr) -> Self {
        let port = address.port().to_be();
        match address {
            SocketAddr::V4(address) => {
                let sin_addr = libc::in_addr { s_addr: address.ip().to_bits().to_be() };
                Self {
                    v4: libc::sockaddr_in {
                        sin_family: libc::AF_INET as _,
                        sin_port: port,
                        sin_addr,
                        sin_zero: [0; 8],
                    },
                }
            }
            SocketAddr::V6(address) => Self {
                v6: libc::sockaddr_in6 {
                    sin6_family: libc::AF_INET6 as _,
                    sin6_port: port,
                    sin6_flowinfo: 0,
                    sin6_addr: libc::in6_addr { s6_addr: address.ip().octets() },
                    sin6_scope_id: address.scope_id(),
                },
            },
        }
    }

    fn as_mut_ptr(&mut self) -> *mut libc::sockaddr {
        (&raw mut *self).cast()
    }

    fn get(&self) -> Option<SocketAddr> {
        // SAFETY: both members are plain bytes that start with the family, which says which of them is filled.
        let (ip, port): (IpAddr, _) = unsafe {
            match c_int::from(self.v4.sin_family) {
                libc::AF_INET => (Ipv4Addr::from_bits(u32::from_be(self.v4.sin_addr.s_addr)).into(), self.v4.sin_port),
                libc::AF_INET6 => (self.v6.sin6_addr.s6_addr.into(), self.v6.sin6_port),
                _ => return None,
            }
        };
        Some(SocketAddr::new(ip, u16::from_be(port)))
    }
}

/// An identifier: the connection manager's counterpart of a socket.
#[derive(Clone)]
pub struct CmId {
    pub(crate) owned: Arc<Owned<sys::rdma_cm_id>>,
}
handle!(CmId);

/// librdmacm keeps its contexts open for the life of the process.
unsafe extern "C" fn leave_open(_: *mut sys::ibv_context) -> c_int {
    0
}

unsafe extern "C" fn destroy_qp_of_id(qp: *mut sys::ibv_qp) -> c_int {
    // SAFETY: `CmId::create_qp` put the identifier in `qp_context`, and the QP keeps it alive.
    unsafe { sys::rdma_destroy_qp((*qp).qp_context.cast()) };
    0
}

fn milliseconds(timeout: Duration) -> c_int {
    timeout.as_millis().try_into().unwrap_or(c_int::MAX)
}

impl CmId {
    /// librdmacm's context on the device that the identifier is bound to, if it is bound to one.
    pub fn context(&self) -> Option<Context> {
        let raw = NonNull::new(self.owned.field(|id| id.verbs))?;
        Some(Context { owned: Owned::new(raw, "ibv_close_device", leave_open) })
    }

    /// The port of that device.
    pub fn port_num(&self) -> u8 {
        self.owned.field(|id| id.port_num)
    }

    pub fn local_addr(&self) -> Option<SocketAddr> {
        // SAFETY: the union is a `sockaddr_storage`, which has room for any address.
        self.owned.field(|id| unsafe { &*(&raw const id.route.addr.src_addr_union).cast::<SockAddr>() }.get())
    }

    pub fn peer_addr(&self) -> Option<SocketAddr> {
        // SAFETY: as in `local_addr`.
        self.owned.field(|id| unsafe { &*(&raw const id.route.addr.dst_addr_union).cast::<SockAddr>() }.get())
    }

    pub fn set_option(&self, option: CmOption) -> Result<()> {
        let (name, mut value) = match option {
            CmOption::TypeOfService(value) => (OPTION_ID_TOS, value),
            CmOption::AckTimeout(value) => (OPTION_ID_ACK_TIMEOUT, value),
        };
        // SAFETY: the identifier is alive, and `value` is one byte that outlives the call.
        let set = || unsafe { sys::rdma_set_option(self.owned.raw(), OPTION_ID, name, (&raw mut value).cast(), 1) };
        call("rdma_set_option", set)
    }

    pub fn bind(&self, address: SocketAddr) -> Result<()> {
        let mut address = SockAddr::new(address);
        // SAFETY: the identifier is alive, and the address outlives the call.
        call("rdma_bind_addr", || unsafe { sys::rdma_bind_addr(self.owned.raw(), address.as_mut_ptr()) })
    }

    pub fn listen(&self, backlog: i32) -> Result<()> {
        // SAFETY: the identifier is alive.
        call("rdma_listen", || unsafe { sys::rdma_listen(self.owned.raw(), backlog) })
    }

    pub fn resolve_addr(&self, source: SocketAddr, destination: SocketAddr, timeout: Duration) -> Result<()> {
        let (mut source, mut destination) = (SockAddr::new(source), SockAddr::new(destination));
        // SAFETY: the identifier is alive, and the addresses outlive the call.
        call("rdma_resolve_addr", || unsafe {
            sys::rdma_resolve_addr(
                self.owned.raw(),
                source.as_mut_ptr(),
                destination.as_mut_ptr(),
                milliseconds(timeout),
            )
        })
    }

    pub fn resolve_route(&self, timeout: Duration) -> Result<()> {
        // SAFETY: the identifier is alive.
        call("rdma_resolve_route", || unsafe { sys::rdma_resolve_route(self.owned.raw(), milliseconds(timeout)) })
    }

    /// A QP whose states librdmacm manages. `pd` must be of [`CmId::context`], and `qp_context` is taken.
    pub fn create_qp(&self, pd: &Pd, init: &QpInit) -> Result<Qp> {
        let id = self.owned.raw();
        let mut attr = sys::ibv_qp_init_attr { qp_context: id.cast(), ..init.raw() };
        // SAFETY: the identifier, the PD and the queues in `attr` are alive.
        call("rdma_create_qp", || unsafe { sys::rdma_create_qp(id, pd.owned.raw(), &mut attr) })?;
        let raw = NonNull::new(self.owned.field(|id| id.qp)).expect("rdma_create_qp stores its QP");
        let owned = Owned::new(raw, "rdma_destroy_qp", destroy_qp_of_id);
        owned.hold(&self.owned);
        Ok(pd.hold_qp(owned, init, attr.cap, SendOps::empty()))
    }

    /// The attributes with which a QP that the caller manages enters `state`.
    pub fn qp_attr_for(&self, state: QpState) -> Result<(QpAttr, QpMask)> {
        let (mut attr, mut mask) = (sys::ibv_qp_attr { qp_state: state.raw(), ..zeroed() }, 0);
        // SAFETY: the identifier is alive, and both results are writable.
        call("rdma_init_qp_attr", || unsafe { sys::rdma_init_qp_attr(self.owned.raw(), &mut attr, &mut mask) })?;
        Ok((QpAttr::from_raw(&attr), QpMask::from_bits_retain(mask as u32)))
    }

    pub fn connect(&self, param: &ConnParam) -> Result<()> {
        // SAFETY: the identifier is alive, and `param` outlives the call.
        call("rdma_connect", || unsafe { sys::rdma_connect(self.owned.raw(), &mut param.raw()) })
    }

    pub fn accept(&self, param: &ConnParam) -> Result<()> {
        // SAFETY: the identifier is alive, and `param` outlives the call.
        call("rdma_accept", || unsafe { sys::rdma_accept(self.owned.raw(), &mut param.raw()) })
    }

    pub fn reject(&self, private_data: &[u8]) -> Result<()> {
        let length = length_of(private_data);
        // SAFETY: the identifier is alive, and the data outlives the call.
        call("rdma_reject", || unsafe { sys::rdma_reject(self.owned.raw(), private_data.as_ptr().cast(), length) })
    }

    /// Completes a connection whose QP the caller manages.
    pub fn establish(&self) -> Result<()> {
        // SAFETY: the identifier is alive.
        call("rdma_establish", || unsafe { sys::rdma_establish(self.owned.raw()) })
    }

    pub fn disconnect(&self) -> Result<()> {
        // SAFETY: the identifier is alive.
        call("rdma_disconnect", || unsafe { sys::rdma_disconnect(self.owned.raw()) })
    }

    /// Joins a group. Leave it before the identifier's QP goes.
    pub fn join_multicast(&self, group: IpAddr) -> Result<()> {
        let mut group = SockAddr::new(SocketAddr::new(group, 0));
        // SAFETY: the identifier is alive, and the address outlives the call.
        let join = || unsafe { sys::rdma_join_multicast(self.owned.raw(), group.as_mut_ptr(), ptr::null_mut()) };
        call("rdma_join_multicast", join)
    }

    pub fn leave_multicast(&self, group: IpAddr) -> Result<()> {
        let mut group = SockAddr::new(SocketAddr::new(group, 0));
        // SAFETY: the identifier is alive, and the address outlives the call.
        call("rdma_leave_multicast", || unsafe { sys::rdma_leave_multicast(self.owned.raw(), group.as_mut_ptr()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_stored_in_network_order() {
        let mut stored = SockAddr::new("192.0.2.1:258".parse().unwrap());
        // SAFETY: every address is at least a `struct sockaddr`.
        let data = unsafe { (*stored.as_mut_ptr()).sa_data };
        assert_eq!(data.map(|byte| byte.to_ne_bytes()[0])[..6], [1, 2, 192, 0, 2, 1]);
    }

    #[test]
    fn addresses_of_both_families_are_read_back() {
        for text in ["192.0.2.1:258", "[2001:db8::1]:258"] {
            assert_eq!(SockAddr::new(text.parse().unwrap()).get().unwrap().to_string(), text);
        }
    }
}
