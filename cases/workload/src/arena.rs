//! Memory in slots, blank wherever no request in flight may write, and the bytes that requests carry.

use std::collections::VecDeque;
use std::ops::Range;

use harness::check;
use verbs::Memory;

/// What memory holds between requests. No payload has this byte, so that one byte not copied shows.
const BLANK: u8 = 0xa5;

const GUARD_BYTES: usize = 32;

/// How far into its slot a buffer may start, so that it meets every alignment.
pub(crate) const MOST_SKEW: usize = 31;

/// A prime number of places at which a payload can start, so that no two of as many requests in a row share one.
const PAYLOAD_STARTS: u64 = 65_521;

/// Random bytes, of which each request carries a stretch of its own.
pub(crate) struct Tape(Vec<u8>);

impl Tape {
    pub(crate) fn new(longest: usize) -> Self {
        let mut bytes = fixtures::fresh_bytes(PAYLOAD_STARTS as usize + longest);
        bytes.iter_mut().filter(|byte| **byte == BLANK).for_each(|byte| *byte = 0);
        Self(bytes)
    }

    pub(crate) fn payload(&self, serial: u64, size: usize) -> &[u8] {
        &self.0[(serial % PAYLOAD_STARTS * 4099 % PAYLOAD_STARTS) as usize..][..size]
    }
}

/// A buffer in a slot that has been taken.
#[derive(Debug)]
pub(crate) struct Place {
    slot: usize,
    offset: usize,
}

pub(crate) struct Arena {
    pub(crate) memory: Memory,
    name: &'static str,
    stride: usize,
    /// Oldest first, which gives a late write the longest time to be seen.
    free: VecDeque<usize>,
    blanks: Vec<u8>,
    scratch: Vec<u8>,
}

impl Arena {
    /// The bytes that a slot for `room` bytes takes.
    pub(crate) fn stride(room: usize) -> usize {
        (GUARD_BYTES + MOST_SKEW + room + GUARD_BYTES).next_multiple_of(8)
    }

    pub(crate) fn new(name: &'static str, slots: usize, room: usize) -> Self {
        let stride = Self::stride(room);
        let memory = Memory::new(slots * stride).unwrap_or_else(|error| check::skip(format!("no memory: {error}")));
        let blanks = vec![BLANK; stride];
        (0..slots).for_each(|slot| memory.write(slot * stride, &blanks));
        Self { memory, name, stride, free: (0..slots).collect(), scratch: blanks.clone(), blanks }
    }

    pub(crate) fn free_slots(&self) -> usize {
        self.free.len()
    }

    pub(crate) fn take(&mut self, skew: usize) -> Place {
        let slot = self.free.pop_front().expect("the caller has counted the free slots");
        Place { slot, offset: slot * self.stride + GUARD_BYTES + skew }
    }

    pub(crate) fn addr(&self, place: &Place) -> u64 {
        self.memory.addr() + place.offset as u64
    }

    pub(crate) fn fill(&self, place: &Place, bytes: &[u8]) {
        self.memory.write(place.offset, bytes);
    }

    fn read(&mut self, range: Range<usize>) -> &[u8] {
        let found = &mut self.scratch[..range.len()];
        self.memory.read_into(range.start, found);
        found
    }

    /// Whether `bytes` stand `skipped` bytes into the buffer.
    pub(crate) fn has(&mut self, place: &Place, skipped: usize, bytes: &[u8]) -> bool {
        let start = place.offset + skipped;
        self.read(start..start + bytes.len()) == bytes
    }

    /// Checks what [`Arena::has`] tells. The case ends if not.
    #[track_caller]
    pub(crate) fn holds(&mut self, place: &Place, skipped: usize, bytes: &[u8], request: impl Fn() -> String) {
        if self.has(place, skipped, bytes) {
            return;
        }
        let found = &self.scratch[..bytes.len()];
        let observed = if found.iter().all(|&byte| byte == BLANK) { "unchanged" } else { "wrong bytes" };
        let first = found.iter().zip(bytes).position(|(a, b)| a != b).unwrap_or_default();
        let detail = format!("{}: byte {first} is {:#04x}, not {:#04x}", request(), found[first], bytes[first]);
        check::fail_with_detail(&format!("{} data", self.name), "the payload", observed, detail);
        check::stop();
    }

    #[track_caller]
    fn is_blank(&mut self, range: Range<usize>, what: &str) {
        let length = self.read(range.clone()).len();
        if self.scratch[..length] != self.blanks[..length] {
            let first = range.start + self.scratch.iter().position(|&byte| byte != BLANK).unwrap_or_default();
            let detail = format!("byte {} of slot {}", first % self.stride, first / self.stride);
            check::fail_with_detail(&format!("{} {what}", self.name), "untouched", "changed", detail);
            check::stop();
        }
    }

    /// Checks the guard bytes around the first `used` bytes of a buffer, and blanks those for the slot's next use.
    #[track_caller]
    pub(crate) fn release(&mut self, place: Place, used: usize) {
        let Place { slot, offset } = place;
        self.is_blank(slot * self.stride..offset, "guard bytes");
        self.is_blank(offset + used..offset + used + GUARD_BYTES, "guard bytes");
        self.memory.write(offset, &self.blanks[..used]);
        self.free.push_back(slot);
    }

    /// Checks that nothing has been written to any free slot.
    #[track_caller]
    pub(crate) fn is_untouched(&mut self) {
        for slot in self.free.clone() {
            self.is_blank(slot * self.stride..(slot + 1) * self.stride, "memory");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is found if a NIC writes `written`, `offset` bytes into a buffer that should get "abcd".
    fn after_writing(offset: isize, written: &[u8], stray: Option<usize>) -> Vec<String> {
        let failed = check::capture(|| {
            let mut arena = Arena::new("remote", 2, 100);
            let place = arena.take(3);
            arena.memory.write(place.offset.strict_add_signed(offset), written);
            stray.inspect(|&offset| arena.memory.write(offset, b"x"));
            arena.holds(&place, 0, b"abcd", String::new);
            arena.release(place, 4);
            arena.is_untouched();
        });
        failed.into_iter().map(|failed| format!("{}: {}", failed.label, failed.observed)).collect()
    }

    #[test]
    fn only_the_whole_payload_passes() {
        assert!(after_writing(0, b"abcd", None).is_empty());
        assert_eq!(after_writing(0, b"abc", None), ["remote data: wrong bytes"]);
        assert_eq!(after_writing(0, b"", None), ["remote data: unchanged"]);
    }

    #[test]
    fn a_stray_byte_is_found_wherever_it_lands() {
        assert_eq!(after_writing(0, b"abcd\0", None), ["remote guard bytes: changed"]);
        assert_eq!(after_writing(-1, b"\0abcd", None), ["remote guard bytes: changed"]);
        assert_eq!(after_writing(0, b"abcd", Some(120)), ["remote memory: changed"]);
        assert_eq!(after_writing(0, b"abcd", Some(2 * Arena::stride(100) - 1)), ["remote memory: changed"]);
    }

    #[test]
    fn payloads_differ_from_each_other_and_from_blank_memory() {
        let tape = Tape::new(16);
        let payloads: std::collections::HashSet<_> =
            (0..PAYLOAD_STARTS).map(|serial| tape.payload(serial, 16)).collect();
        assert_eq!(payloads.len() as u64, PAYLOAD_STARTS);
        assert!(!tape.0.contains(&BLANK));
    }
}
