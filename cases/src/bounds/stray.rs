//! Accesses that have a good key and leave its region.

use fixtures::prelude::*;

/// Memory for an access, of which only `inside` is registered.
pub struct Stray {
    pub access: Buffer,
    pub inside: Buffer,
}

impl Stray {
    /// The region is made to miss the access, so that the access keeps the alignment that atomics need.
    fn registering(domain: &Domain, memory: &Buffer, offset: usize) -> Self {
        let inside = domain.register(&memory.slice(offset, memory.size() - 1), ALL_RIGHTS);
        Self { access: memory.in_region(inside.mr()), inside }
    }

    pub fn first_byte_outside(domain: &Domain, size: usize, layout: Layout) -> Self {
        Self::registering(domain, &domain.unregistered(size, layout), 1)
    }

    pub fn last_byte_outside(domain: &Domain, size: usize, layout: Layout) -> Self {
        Self::registering(domain, &domain.unregistered(size, layout), 0)
    }

    fn moved(domain: &Domain, size: usize, to: impl FnOnce(u64) -> u64) -> Self {
        let region = domain.buffer(size);
        Self { access: region.at_address(to(region.addr())), inside: region.resized(0) }
    }

    /// The access, for a NIC that may store what does fit before it finds the rest.
    pub fn partly_stored(self) -> Buffer {
        self.inside.may_change();
        self.access
    }
}

/// Accesses that miss their region by one byte. It is larger than they are, so that their size is no excuse.
fn near_misses(domain: &Domain, size: usize) -> [(&'static str, Stray); 2] {
    const SPARE: usize = 8;
    let part = |whole: Stray, offset| Stray { access: whole.access.slice(offset, size), ..whole };
    [
        ("one byte before the start", part(Stray::first_byte_outside(domain, size + SPARE, Layout::Plain), 0)),
        ("one byte past the end", part(Stray::last_byte_outside(domain, size + SPARE, Layout::Plain), SPARE)),
    ]
}

/// Accesses that a check lets through if it looks at the size alone, overflows, or drops an address's upper bits.
pub fn far_misses(domain: &Domain, size: usize) -> [(&'static str, Stray); 4] {
    let elsewhere = domain.unregistered(size, Layout::Plain).in_region(domain.buffer(size).mr());
    [
        ("unregistered memory", Stray { inside: elsewhere.resized(0), access: elsewhere }),
        ("across the top of the address space", Stray::moved(domain, size, |_| u64::MAX - 7)),
        ("4 GiB higher", Stray::moved(domain, size, |addr| addr + (1 << 32))),
        ("top address bit set", Stray::moved(domain, size, |addr| addr | (1 << 63))),
    ]
}

/// Accesses that miss by one byte: at either end, and by being longer than the whole region.
pub fn close_misses(domain: &Domain, size: usize) -> impl Iterator<Item = (&'static str, Stray)> + use<> {
    let longer = ("one byte longer than the region", Stray::last_byte_outside(domain, size, Layout::Plain));
    near_misses(domain, size).into_iter().chain([longer])
}
