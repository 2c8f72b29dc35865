//! Memory that a NIC may write at any time, and that Rust therefore only copies in and out of.

use std::ffi::c_void;
use std::io;
use std::num::NonZeroUsize;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use nix::sys::mman::{self, MapFlags, ProtFlags};
use nix::unistd::{SysconfVar, sysconf};

pub fn page_size() -> usize {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().expect("Linux has a page size") as usize
}

pub(crate) struct Mapping {
    start: NonNull<c_void>,
    size: usize,
}

// SAFETY: the mapping belongs to no thread, and no reference into it is ever made.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole of a mapping that `Memory::map` made, and nothing refers to it.
        if let Err(error) = unsafe { mman::munmap(self.start, self.size) } {
            tracing::warn!("munmap failed with {error}");
        }
    }
}

/// Zeroed, page-aligned memory. Clones share it.
#[derive(Clone)]
pub struct Memory(pub(crate) Arc<Mapping>);

impl Memory {
    pub fn new(size: usize) -> io::Result<Self> {
        Self::map(size, MapFlags::empty())
    }

    /// Memory from the pool of huge pages. `size` must be a multiple of their size.
    pub fn huge(size: usize) -> io::Result<Self> {
        Self::map(size, MapFlags::MAP_HUGETLB)
    }

    fn map(size: usize, flags: MapFlags) -> io::Result<Self> {
        let length = NonZeroUsize::new(size).ok_or(io::ErrorKind::InvalidInput)?;
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { mman::mmap_anonymous(None, length, protection, flags | MapFlags::MAP_PRIVATE) }?;
        Ok(Self(Arc::new(Mapping { start, size })))
    }

    pub fn addr(&self) -> u64 {
        self.0.start.as_ptr() as u64
    }

    pub fn size(&self) -> usize {
        self.0.size
    }

    #[track_caller]
    pub(crate) fn at(&self, offset: usize, length: usize) -> *mut u8 {
        assert!(
            offset <= self.size() && length <= self.size() - offset,
            "{length} bytes at {offset} are out of bounds"
        );
        self.0.start.as_ptr().cast::<u8>().wrapping_add(offset)
    }

    #[track_caller]
    pub fn read(&self, offset: usize, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.read_into(offset, &mut bytes);
        bytes
    }

    #[track_caller]
    pub fn read_into(&self, offset: usize, bytes: &mut [u8]) {
        // SAFETY: `at` checked the bounds, and no slice can point into the mapping.
        unsafe { ptr::copy_nonoverlapping(self.at(offset, bytes.len()), bytes.as_mut_ptr(), bytes.len()) }
    }

    #[track_caller]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: `at` checked the bounds, and no slice can point into the mapping.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.at(offset, bytes.len()), bytes.len()) }
    }

    /// Takes away write permission for good. A later [`Memory::write`] faults.
    pub fn make_read_only(&self) -> io::Result<()> {
        // SAFETY: the range is this mapping, into which no reference points.
        Ok(unsafe { mman::mprotect(self.0.start, self.size(), ProtFlags::PROT_READ) }?)
    }
}
