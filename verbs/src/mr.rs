//! Memory regions.

use std::ffi::c_void;
use std::sync::Arc;

use rdma_sys as sys;

use crate::error::{self, Result};
use crate::handle::{Owned, handle};
use crate::pd::in_pd;
use crate::{Access, Memory, Pd};

/// A registered range of memory.
#[derive(Clone)]
pub struct Mr {
    pub(crate) owned: Arc<Owned<sys::ibv_mr>>,
}
handle!(Mr, corruptible);
in_pd!(Mr);

fn address(memory: &Memory, offset: usize) -> *mut c_void {
    memory.addr().wrapping_add(offset as u64) as *mut c_void
}

impl Pd {
    /// Registers `length` bytes at `offset`. The range is not held against the memory's size.
    pub fn reg_mr(&self, memory: &Memory, offset: usize, length: usize, access: Access) -> Result<Mr> {
        let addr = address(memory, offset);
        if access.contains(Access::RELAXED_ORDERING) {
            // The header's macro sends optional flags this way too.
            return self.reg_mr_iova(memory, offset, length, addr as u64, access);
        }
        // SAFETY: the PD is alive, and the kernel checks the range.
        let register = || unsafe { sys::ibv_reg_mr(self.owned.raw(), addr, length, access.bits() as i32) };
        self.adopt_mr("ibv_reg_mr", memory, register)
    }

    /// Registers a range whose first byte the NIC knows as `iova`.
    pub fn reg_mr_iova(&self, memory: &Memory, offset: usize, length: usize, iova: u64, access: Access) -> Result<Mr> {
        let addr = address(memory, offset);
        // SAFETY: the PD is alive, and the kernel checks the range.
        let register = || unsafe { sys::ibv_reg_mr_iova2(self.owned.raw(), addr, length, iova, access.bits()) };
        self.adopt_mr("ibv_reg_mr_iova", memory, register)
    }

    fn adopt_mr(&self, verb: &'static str, memory: &Memory, register: impl FnOnce() -> *mut sys::ibv_mr) -> Result<Mr> {
        let owned = Owned::new(error::pointer(verb, register)?, "ibv_dereg_mr", sys::ibv_dereg_mr);
        owned.hold(&self.owned);
        owned.hold(&memory.0);
        Ok(Mr { owned })
    }
}

/// What `ibv_rereg_mr` is to change.
#[derive(Clone, Copy, Default)]
pub struct Rereg<'a> {
    /// Memory, offset and length.
    pub range: Option<(&'a Memory, usize, usize)>,
    pub pd: Option<&'a Pd>,
    pub access: Option<Access>,
}

/// How `ibv_rereg_mr` failed, which says what became of the region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReregError {
    /// The old region is still valid.
    #[error("REREG_MR_ERR_INPUT")]
    Input,
    /// The region must only be deregistered. `errno` says why.
    #[error("REREG_MR_ERR_CMD")]
    Command(crate::Errno),
    #[error("{0}")]
    Other(i32),
}

impl Mr {
    #[track_caller]
    pub fn addr(&self) -> u64 {
        self.owned.field(|mr| mr.addr as u64)
    }

    #[track_caller]
    pub fn length(&self) -> usize {
        self.owned.field(|mr| mr.length)
    }

    #[track_caller]
    pub fn lkey(&self) -> u32 {
        self.owned.field(|mr| mr.lkey)
    }

    #[track_caller]
    pub fn rkey(&self) -> u32 {
        self.owned.field(|mr| mr.rkey)
    }

    /// Runs `body` while `mr->lkey`, by which providers name the region in a bind, is `lkey`.
    pub fn with_lkey<R>(&self, lkey: u32, body: impl FnOnce() -> R) -> R {
        self.owned.with_field(|mr| &mut mr.lkey, lkey, body)
    }

    pub fn rereg(&self, change: Rereg<'_>) -> Result<(), ReregError> {
        use sys::ibv_rereg_mr_flags as Flags;
        let (mut flags, mut pd, mut addr, mut length) = (0, std::ptr::null_mut(), std::ptr::null_mut(), 0);
        if let Some((memory, offset, bytes)) = change.range {
            self.owned.hold(&memory.0);
            (addr, length) = (address(memory, offset), bytes);
            flags |= Flags::IBV_REREG_MR_CHANGE_TRANSLATION.0;
        }
        if let Some(new) = change.pd {
            self.owned.hold(&new.owned);
            pd = new.owned.raw();
            flags |= Flags::IBV_REREG_MR_CHANGE_PD.0;
        }
        if change.access.is_some() {
            flags |= Flags::IBV_REREG_MR_CHANGE_ACCESS.0;
        }
        let access = change.access.unwrap_or_default().bits() as i32;
        // SAFETY: the region and any new PD are alive, and the kernel checks the range.
        let rereg = || unsafe { sys::ibv_rereg_mr(self.owned.raw(), flags as i32, pd, addr, length, access) };
        error::status("ibv_rereg_mr", rereg).map_err(|error| match error.code.0 {
            sys::ibv_rereg_mr_err_code::IBV_REREG_MR_ERR_INPUT => ReregError::Input,
            sys::ibv_rereg_mr_err_code::IBV_REREG_MR_ERR_CMD => ReregError::Command(error.errno),
            other => ReregError::Other(other),
        })
    }
}
