//! Posting through the classic API, as chains of C structs.

use std::ffi::c_int;
use std::{fmt, ptr};

use rdma_sys as sys;

use crate::error::{self, Error};
use crate::handle::zeroed;
use crate::{Qp, RecvWr, Remote, SendOp, SendWr, Sge, Srq, inlines};

/// Where a refused post left `bad_wr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadWr {
    /// At this position of the chain.
    At(usize),
    Unset,
    OutsideTheChain,
}

impl fmt::Display for BadWr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(position) => write!(f, "request {position}"),
            Self::Unset => f.write_str("unset"),
            Self::OutsideTheChain => f.write_str("outside the chain"),
        }
    }
}

/// A refused post.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{error}")]
pub struct PostError {
    pub error: Error,
    /// Absent where the verb has no `bad_wr`.
    pub bad_wr: Option<BadWr>,
}

impl From<PostError> for Error {
    fn from(refusal: PostError) -> Self {
        refusal.error
    }
}

impl From<Error> for PostError {
    fn from(error: Error) -> Self {
        Self { error, bad_wr: None }
    }
}

fn raw_lists<'a>(lists: impl Iterator<Item = &'a Vec<Sge>>) -> Vec<Vec<sys::ibv_sge>> {
    lists.map(|list| list.iter().map(Sge::raw).collect()).collect()
}

fn first_or_null(list: &mut [sys::ibv_sge]) -> *mut sys::ibv_sge {
    if list.is_empty() { ptr::null_mut() } else { list.as_mut_ptr() }
}

/// Spoils SGE lists after a post, so that a provider which reads them later is caught.
pub(crate) fn spoil(list: &mut [sys::ibv_sge]) {
    list.fill(sys::ibv_sge { addr: 0, length: u32::MAX, lkey: 0 });
    std::hint::black_box(list);
}

/// Links `chain`, lets `edit` malform it, and posts it.
fn post_chain<W>(
    verb: &'static str,
    chain: &mut [W],
    next: fn(&mut W) -> &mut *mut W,
    edit: impl FnOnce(&mut [W]),
    post: impl FnOnce(*mut W, *mut *mut W) -> c_int,
) -> Result<(), PostError> {
    assert!(!chain.is_empty(), "a chain has at least one request");
    for position in 1..chain.len() {
        *next(&mut chain[position - 1]) = &raw mut chain[position];
    }
    edit(chain);
    let mut bad_wr = ptr::null_mut();
    error::status(verb, || post(chain.as_mut_ptr(), &raw mut bad_wr)).map_err(|error| {
        let position = chain.iter().position(|wr| ptr::eq(wr, bad_wr));
        let elsewhere = if bad_wr.is_null() { BadWr::Unset } else { BadWr::OutsideTheChain };
        PostError { error, bad_wr: Some(position.map_or(elsewhere, BadWr::At)) }
    })
}

pub(crate) fn raw_send(wr: &SendWr, list: &mut [sys::ibv_sge]) -> sys::ibv_send_wr {
    let mut raw = sys::ibv_send_wr {
        wr_id: wr.wr_id,
        sg_list: first_or_null(list),
        num_sge: list.len() as c_int,
        opcode: wr.op.opcode().raw(),
        send_flags: wr.flags.bits(),
        ..zeroed()
    };
    let rdma = |at: &Remote| sys::rdma_t { remote_addr: at.addr, rkey: at.rkey };
    let atomic =
        |at: &Remote, compare_add, swap| sys::atomic_t { remote_addr: at.addr, compare_add, swap, rkey: at.rkey };
    let extra = &mut raw.imm_data_invalidated_rkey_union;
    match &wr.op {
        SendOp::Send => {}
        SendOp::SendWithImm { imm } => extra.imm_data = imm.to_be(),
        SendOp::SendWithInv { rkey } | SendOp::LocalInv { rkey } => extra.invalidated_rkey = *rkey,
        SendOp::Write { to: at } | SendOp::Read { from: at } | SendOp::AtomicWrite { to: at, .. } => {
            raw.wr.rdma = rdma(at)
        }
        SendOp::WriteWithImm { to, imm } => (raw.wr.rdma, extra.imm_data) = (rdma(to), imm.to_be()),
        SendOp::FetchAdd { at, add } => raw.wr.atomic = atomic(at, *add, 0),
        SendOp::CompareSwap { at, compare, swap } => raw.wr.atomic = atomic(at, *compare, *swap),
        SendOp::Bind { mw, rkey, info } => {
            raw.bind_mw_tso_union.bind_mw =
                sys::bind_mw_t { mw: mw.owned.raw(), rkey: *rkey, bind_info: info.raw_for(mw) }
        }
    }
    if let Some(to) = &wr.to {
        raw.wr.ud = sys::ud_t { ah: to.ah.owned.raw(), remote_qpn: to.qp_num, remote_qkey: to.qkey };
    }
    raw
}

fn post_receives(
    verb: &'static str,
    chain: &[RecvWr],
    edit: impl FnOnce(&mut [sys::ibv_recv_wr]),
    post: impl FnOnce(*mut sys::ibv_recv_wr, *mut *mut sys::ibv_recv_wr) -> c_int,
) -> Result<(), PostError> {
    let mut lists = raw_lists(chain.iter().map(|wr| &wr.sges));
    let raw_recv = |(wr, list): (&RecvWr, &mut Vec<_>)| sys::ibv_recv_wr {
        wr_id: wr.wr_id,
        next: ptr::null_mut(),
        sg_list: first_or_null(list),
        num_sge: list.len() as c_int,
    };
    let mut raw: Vec<_> = chain.iter().zip(&mut lists).map(raw_recv).collect();
    let result = post_chain(verb, &mut raw, |wr| &mut wr.next, edit, post);
    lists.iter_mut().for_each(|list| spoil(list));
    result
}

impl Qp {
    pub fn post_send(&self, chain: &[SendWr]) -> Result<(), PostError> {
        self.post_send_edited(chain, |_| ())
    }

    /// Posts a chain after `edit` has changed its linked C structs.
    pub fn post_send_edited(
        &self,
        chain: &[SendWr],
        edit: impl FnOnce(&mut [sys::ibv_send_wr]),
    ) -> Result<(), PostError> {
        let mut lists = raw_lists(chain.iter().map(|wr| &wr.sges));
        let mut raw: Vec<_> = chain.iter().zip(&mut lists).map(|(wr, list)| raw_send(wr, list)).collect();
        // SAFETY: the QP is alive, and the chain and its lists outlive the call.
        let post = |first, bad_wr| unsafe { inlines::ibv_post_send(self.owned.raw(), first, bad_wr) };
        let result = post_chain("ibv_post_send", &mut raw, |wr| &mut wr.next, edit, post);
        lists.iter_mut().for_each(|list| spoil(list));
        result
    }

    pub fn post_recv(&self, chain: &[RecvWr]) -> Result<(), PostError> {
        self.post_recv_edited(chain, |_| ())
    }

    /// Posts a chain after `edit` has changed its linked C structs.
    pub fn post_recv_edited(
        &self,
        chain: &[RecvWr],
        edit: impl FnOnce(&mut [sys::ibv_recv_wr]),
    ) -> Result<(), PostError> {
        // SAFETY: the QP is alive, and the chain and its lists outlive the call.
        let post = |first, bad_wr| unsafe { inlines::ibv_post_recv(self.owned.raw(), first, bad_wr) };
        post_receives("ibv_post_recv", chain, edit, post)
    }
}

impl Srq {
    pub fn post_recv(&self, chain: &[RecvWr]) -> Result<(), PostError> {
        self.post_recv_edited(chain, |_| ())
    }

    /// Posts a chain after `edit` has changed its linked C structs.
    pub fn post_recv_edited(
        &self,
        chain: &[RecvWr],
        edit: impl FnOnce(&mut [sys::ibv_recv_wr]),
    ) -> Result<(), PostError> {
        // SAFETY: the SRQ is alive, and the chain and its lists outlive the call.
        let post = |first, bad_wr| unsafe { inlines::ibv_post_srq_recv(self.owned.raw(), first, bad_wr) };
        post_receives("ibv_post_srq_recv", chain, edit, post)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused_with(set_bad_wr: fn(*mut sys::ibv_recv_wr) -> *mut sys::ibv_recv_wr) -> Option<BadWr> {
        let chain = vec![RecvWr { wr_id: 0, sges: vec![] }; 3];
        let post = |first, bad_wr: *mut _| {
            // SAFETY: `bad_wr` points to the caller's variable.
            unsafe { *bad_wr = set_bad_wr(first) };
            libc::ENOMEM
        };
        post_receives("post", &chain, |_| (), post).unwrap_err().bad_wr
    }

    #[test]
    fn bad_wr_is_found_in_the_chain() {
        // SAFETY: the chain has three linked requests.
        assert_eq!(refused_with(|first| unsafe { (*(*first).next).next }), Some(BadWr::At(2)));
        assert_eq!(refused_with(|_| ptr::null_mut()), Some(BadWr::Unset));
        assert_eq!(refused_with(|_| ptr::dangling_mut()), Some(BadWr::OutsideTheChain));
    }
}
