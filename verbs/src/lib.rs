//! Owned handles over libibverbs and librdmacm.
//!
//! A handle is cheap to clone and keeps its parents alive, so dropping tears down in a legal order. Testing misuse
//! is the job, so misuse can be written too: [`Handle::destroy`] works in any order, [`Corruptible`] spoils a
//! handle, keys and addresses are plain numbers, and the `_edited` posts hand over the C structs. The provider gets
//! these as they are and may crash the process, which is why cases run in workers.

mod ah;
mod attributes;
mod burst;
mod calls;
mod channel;
mod cm;
mod cm_event;
mod completion;
mod context;
mod cq;
mod enums;
mod error;
mod event;
mod flags;
mod fork;
mod handle;
#[cfg(test)]
mod header;
mod inlines;
mod memory;
mod mr;
mod mw;
mod pd;
mod post;
mod post_wr;
mod qp;
mod qp_attr;
mod request;
mod srq;

pub use ah::{Ah, AhAttr, GRH_BYTES, GlobalRoute};
pub use attributes::{DeviceAttr, Gid, GidEntry, PortAttr};
pub use burst::{Polled, Poller, RecvChain, SendChain};
pub use calls::take_called;
pub use channel::{Channel, CqEvent};
pub use cm::{CmChannel, CmId, CmOption, ConnParam};
pub use cm_event::{CmEvent, UdParam};
pub use completion::{Batch, Completion};
pub use context::{Context, Device, devices, devices_uncounted};
pub use cq::{Cq, CqInit, Notify};
pub use enums::*;
pub use error::{Errno, Error, Result};
pub use event::{AsyncEvent, EventSource};
pub use flags::*;
pub use fork::{fork_init, fork_status};
pub use handle::{Corruptible, Handle, on_failed_drop};
pub use inlines::built_with_atomic_write;
pub use memory::{Memory, page_size};
pub use mr::{Mr, Rereg, ReregError};
pub use mw::{BindInfo, Mw, next_rkey};
pub use pd::Pd;
pub use post::{BadWr, PostError};
pub use qp::{Qp, QpCaps, QpInit, QpQuery};
pub use qp_attr::QpAttr;
pub use request::{RecvWr, Remote, SendOp, SendWr, Setter, Sge, UdAddress};
pub use srq::{Srq, SrqAttr};
