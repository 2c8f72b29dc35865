//! How many objects the device can have, and that destroying one gives back what it took.

mod counts;
mod factory;
mod leaks;
mod message_size;
mod multicast;

pub(crate) use factory::{Factory, Kind, have_distinct_numbers};

/// The number behind `name` in a file such as /proc/meminfo, without its unit.
pub(crate) fn proc_figure(file: &str, name: &str) -> Option<usize> {
    let text = std::fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}
