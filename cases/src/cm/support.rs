//! The two sides of rdma_cm, and the steps from an address to a connection.

use std::net::{IpAddr, SocketAddr};

use fixtures::prelude::*;
use harness::check;
pub use verbs::CmEventType::*;
pub use verbs::PortSpace::{Tcp, Udp};
pub use verbs::{CmChannel, CmEvent, CmEventType, CmId, ConnParam, PortSpace};

/// The port's IP address. Skips without rdma_cm.
#[track_caller]
pub fn own_ip() -> IpAddr {
    require(Feature::RdmaCm);
    target().ip().unwrap_or_else(|| skip("the port has no IP address"))
}

/// Parameters that every NIC can grant.
pub fn modest() -> ConnParam {
    ConnParam { responder_resources: 1, initiator_depth: 1, retry_count: 7, rnr_retry_count: 7, ..ConnParam::default() }
}

pub fn carrying(private_data: &[u8]) -> ConnParam {
    ConnParam { private_data: private_data.to_vec(), ..modest() }
}

/// Checks that an event carries `sent`, and zeros behind it.
#[track_caller]
pub fn carries(event: &CmEvent, sent: &[u8]) {
    let (got, label) = (&event.param.private_data, |what| format!("{} {what}", event.event_type));
    holds(&label("has the private data"), got.starts_with(sent));
    holds(&label("has zeros behind the private data"), got.iter().skip(sent.len()).all(|&byte| byte == 0));
}

/// An identifier, and the channel of its events.
pub struct Side {
    pub id: CmId,
    channel: CmChannel,
    space: PortSpace,
    name: &'static str,
}

impl Side {
    #[track_caller]
    pub fn new(space: PortSpace, name: &'static str) -> Self {
        require(Feature::RdmaCm);
        let channel = CmChannel::new().must();
        Self { id: channel.create_id(space).must(), channel, space, name }
    }

    /// A side bound to a free port number of `ip`. Skips if rdma_cm serves the address through another device.
    #[track_caller]
    pub fn bound(space: PortSpace, ip: IpAddr) -> Self {
        let side = Self::new(space, "listener");
        side.id.bind(SocketAddr::new(ip, 0)).must();
        if side.id.context().is_some_and(|context| !context.is_on(&Nic::device())) {
            skip("rdma_cm reaches the port's address through another device");
        }
        side
    }

    #[track_caller]
    pub fn listener(space: PortSpace, ip: IpAddr) -> Self {
        let side = Self::bound(space, ip);
        side.id.listen(8).must();
        side
    }

    #[track_caller]
    pub fn address(&self) -> SocketAddr {
        let address = self.id.local_addr().filter(|address| address.port() != 0);
        holds("the identifier has an address and a port number", address.is_some());
        address.unwrap_or_else(|| check::stop())
    }

    /// A new side that has resolved this one's address.
    #[track_caller]
    pub fn unrouted_client(&self) -> Self {
        let (client, address) = (Self::new(self.space, "client"), self.address());
        client.id.resolve_addr(SocketAddr::new(address.ip(), 0), address, wait::floor()).must();
        client.gets(AddrResolved);
        client
    }

    /// A new side that is ready to connect to this one.
    #[track_caller]
    pub fn client(&self) -> Self {
        let client = self.unrouted_client();
        client.route();
        client
    }

    #[track_caller]
    pub fn route(&self) {
        self.id.resolve_route(wait::floor()).must();
        self.gets(RouteResolved);
    }

    /// Checks that its next event is of this type and names it. The case ends if not.
    #[track_caller]
    pub fn gets(&self, wanted: CmEventType) -> CmEvent {
        let label = format!("{} event", self.name);
        let limit = wait::patience(4 * wait::floor(), &label, wanted, "none");
        // When a connection's time-wait ends is not the case's to say.
        let mut events = std::iter::from_fn(|| self.channel.event_within(limit).must());
        let Some(event) = events.find(|event| event.event_type != TimewaitExit) else {
            check::fail(&label, wanted, "none");
            check::stop()
        };
        if event.event_type != wanted {
            check::fail_with_detail(&label, wanted, event.event_type, format!("status {}", event.status));
            check::stop();
        }
        holds(&format!("{wanted} names the {}", self.name), event.is_for(&self.id));
        if !matches!(wanted, Rejected | Unreachable) {
            expect(&format!("{wanted} status"), event.status).is(0);
        }
        event
    }

    /// Waits for a request, and returns the side that is to answer it.
    #[track_caller]
    pub fn gets_request(&self) -> (Self, CmEvent) {
        let mut event = self.gets(ConnectRequest);
        let id = event.request.take().expect("a request brings an identifier");
        (Self { id, channel: self.channel.clone(), space: self.space, name: "server" }, event)
    }

    /// librdmacm's own context on the device.
    #[track_caller]
    pub fn nic(&self) -> Nic {
        let context = self.id.context();
        holds("the identifier is bound to a device", context.is_some());
        Nic::adopt(context.unwrap_or_else(|| check::stop()))
    }

    /// A QP from `rdma_create_qp`, which rdma_cm takes through its states.
    #[track_caller]
    pub fn qp(&self) -> End {
        self.qp_with(|_| None)
    }

    #[track_caller]
    pub fn qp_with(&self, srq: impl FnOnce(&Domain) -> Option<verbs::Srq>) -> End {
        let domain = self.nic().domain(self.name);
        let cap = QpCaps { max_send_wr: 8, max_recv_wr: 8, max_send_sge: 1, max_recv_sge: 1, max_inline_data: 0 };
        let transport = if self.space == Udp { Ud } else { Rc };
        let init = QpInit { srq: srq(&domain), ..QpInit::new(transport, &domain.nic.cq(32), cap) };
        let qp = self.id.create_qp(&domain, &init).must();
        End::new(qp, &domain, init, None, Classic, Link::attributes(domain.nic.limits()))
    }
}

/// An established connection. The pair's local end is the client's.
pub struct Connection {
    pub pair: Pair,
    pub client: Side,
    pub server: Side,
    /// The server's CONNECT_REQUEST.
    pub request: CmEvent,
    /// The client's ESTABLISHED.
    pub reply: CmEvent,
}

impl Connection {
    /// A connection to a listener of its own, which has gone by the time that it returns.
    #[track_caller]
    pub fn new(asked: &ConnParam, granted: &ConnParam) -> Self {
        let listener = Side::listener(Tcp, own_ip());
        Self::between(listener.client(), &listener, asked, granted)
    }

    #[track_caller]
    pub fn between(client: Side, listener: &Side, asked: &ConnParam, granted: &ConnParam) -> Self {
        let local = client.qp();
        client.id.connect(asked).must();
        Self::accepting(client, local, listener.gets_request(), granted)
    }

    /// Answers the request of a client that has called `rdma_connect`.
    #[track_caller]
    pub fn accepting(client: Side, local: End, (server, request): (Side, CmEvent), granted: &ConnParam) -> Self {
        let remote = server.qp();
        server.id.accept(granted).must();
        let reply = client.gets(Established);
        server.gets(Established);
        Self { pair: Pair { local, remote }, client, server, request, reply }
    }
}
