//! Random choices, with a liking for edges.

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use crate::{Rights, Span};

const PAGE: u32 = 4096;

pub struct Dice(pub TestRng);

impl Dice {
    pub fn chance(&mut self, percent: u32) -> bool {
        self.between(1, 100) <= percent
    }

    pub fn between(&mut self, least: u32, most: u32) -> u32 {
        self.0.random_range(least..=most)
    }

    pub fn bits(&mut self) -> u64 {
        self.0.random()
    }

    pub fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let mut items: Vec<T> = items.into_iter().collect();
        let last = items.len().checked_sub(1)?;
        Some(items.swap_remove(self.between(0, last as u32) as usize))
    }

    pub fn weighted<T: Copy>(&mut self, choices: &[(u32, T)]) -> T {
        let mut left = self.between(1, choices.iter().map(|(weight, _)| weight).sum());
        let chosen = choices.iter().find(|(weight, _)| {
            left = left.saturating_sub(*weight);
            left == 0
        });
        chosen.expect("the roll is within the sum of the weights").1
    }

    /// The length of a message.
    pub fn length(&mut self, mtu: u32) -> u32 {
        let ranges = [(1, (0, 0)), (5, (1, 9)), (6, (10, 70)), (5, (71, 300)), (1, (301, 2 * mtu))];
        let edges = [(2, (mtu - 1, mtu + 1)), (1, (2 * mtu - 1, 2 * mtu + 1))];
        let (least, most) = self.weighted(&[&ranges[..], &edges].concat());
        self.between(least, most)
    }

    /// `length` bytes of `outer`: often at an end, or across a page boundary.
    pub fn inside(&mut self, outer: Span, length: u32) -> Option<Span> {
        let last = outer.at + outer.length.checked_sub(length)?;
        let anywhere = self.between(outer.at, last);
        let astride = anywhere.next_multiple_of(PAGE).saturating_sub(length / 2).clamp(outer.at, last);
        Some(Span { at: self.weighted(&[(1, outer.at), (1, last), (1, astride), (7, anywhere)]), length })
    }

    /// `length` bytes that stick out of `outer` by `excess`.
    pub fn astray(&mut self, outer: Span, length: u32, excess: u32) -> Option<Span> {
        let at =
            if self.chance(40) { outer.at.checked_sub(excess) } else { (outer.end() + excess).checked_sub(length) };
        Some(Span { at: at?, length })
    }

    /// Each of the rights, with this chance.
    pub fn rights(&mut self, among: Rights, percent: u32) -> Rights {
        among.iter().filter(|_| self.chance(percent)).collect()
    }
}
