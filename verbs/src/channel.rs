//! Completion channels.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rdma_sys as sys;

use crate::calls::noted;
use crate::error::{self, Result};
use crate::handle::{Owned, handle};
use crate::{Context, Cq};

/// Waits up to `wait` for `fd` to become readable.
pub(crate) fn is_readable(fd: BorrowedFd<'_>, wait: Duration) -> bool {
    let timeout = PollTimeout::try_from(wait).unwrap_or(PollTimeout::MAX);
    loop {
        match poll(&mut [PollFd::new(fd, PollFlags::POLLIN)], timeout) {
            Err(nix::errno::Errno::EINTR) => {}
            ready => return ready.expect("the descriptor is open") > 0,
        }
    }
}

pub(crate) fn make_nonblocking(fd: BorrowedFd<'_>) {
    fcntl(fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).expect("the descriptor is open");
}

/// A completion channel.
#[derive(Clone)]
pub struct Channel {
    pub(crate) owned: Arc<Owned<sys::ibv_comp_channel>>,
}
handle!(Channel);

impl Context {
    pub fn create_channel(&self) -> Result<Channel> {
        // SAFETY: the context is alive.
        let create = || unsafe { sys::ibv_create_comp_channel(self.owned.raw()) };
        let raw = error::pointer("ibv_create_comp_channel", create)?;
        let owned = Owned::new(raw, "ibv_destroy_comp_channel", sys::ibv_destroy_comp_channel);
        owned.hold(&self.owned);
        Ok(Channel { owned })
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open while the channel lives.
        unsafe { BorrowedFd::borrow_raw(self.owned.field(|channel| channel.fd)) }
    }
}

impl Channel {
    /// Whether `channel->context` is this context.
    pub fn is_of(&self, context: &Context) -> bool {
        context.owned.is(self.owned.field(|channel| channel.context))
    }

    /// Waits up to `wait` for an event, and leaves it queued.
    pub fn is_readable(&self, wait: Duration) -> bool {
        is_readable(self.as_fd(), wait)
    }

    /// Makes [`Channel::get_event`] fail with EAGAIN instead of waiting.
    pub fn make_nonblocking(&self) {
        make_nonblocking(self.as_fd());
    }

    /// Waits for the next event. Drop it before its CQ, whose destruction waits for the acknowledgement.
    pub fn get_event(&self) -> Result<CqEvent> {
        let (mut cq, mut cq_context) = (std::ptr::null_mut(), std::ptr::null_mut());
        // SAFETY: the channel is alive, and both pointers are writable.
        let get = || unsafe { sys::ibv_get_cq_event(self.owned.raw(), &mut cq, &mut cq_context) };
        error::count("ibv_get_cq_event", get)?;
        Ok(CqEvent { cq, cq_context: cq_context as usize, count: 1 })
    }
}

/// A completion event, acknowledged when it is dropped.
#[derive(Debug)]
pub struct CqEvent {
    cq: *mut sys::ibv_cq,
    /// The value given when the CQ was made.
    pub cq_context: usize,
    count: u32,
}

// SAFETY: libibverbs acknowledges under the CQ's mutex, from any thread.
unsafe impl Send for CqEvent {}

impl CqEvent {
    pub fn is_for(&self, cq: &Cq) -> bool {
        cq.owned.is(self.cq)
    }

    /// Joins another event of the same CQ to this one, so that one call acknowledges both.
    pub fn absorb(&mut self, other: Self) {
        assert_eq!(self.cq, other.cq, "events are acknowledged for one CQ at a time");
        self.count += other.count;
        std::mem::forget(other);
    }
}

impl Drop for CqEvent {
    fn drop(&mut self) {
        // SAFETY: a CQ is not freed while it has unacknowledged events.
        unsafe { noted!(sys::ibv_ack_cq_events(self.cq, self.count)) }
    }
}
