//! The versions that an entry is limited to, and the measured version by which any other is judged.

use std::cmp::Ordering;

use crate::versions::{is_in_series, numbers};

/// An entry with no spans holds on every version.
pub(super) fn any_covers(spans: &[String], version: &str) -> bool {
    spans.is_empty() || spans.iter().any(|span| covers(span, version))
}

/// As [`any_covers`], for a measured series. That stands for its last release, since point releases fix faults too.
pub(super) fn any_covers_series(spans: &[String], series: &str) -> bool {
    any_covers(spans, &last_of(series))
}

pub(super) fn last_of(series: &str) -> String {
    format!("{series}.{}", u64::MAX)
}

/// Whether `span` covers `version`. It is a series such as `6.12`, or a range such as `6.1..6.12`, `6.18..` or `..56`.
///
/// A range includes the whole series at each end.
fn covers(span: &str, version: &str) -> bool {
    let Some((from, to)) = span.split_once("..") else { return is_in_series(version, span) };
    let version = numbers(version);
    let against = |bound: &str| {
        let bound = numbers(bound.trim());
        version.iter().chain(std::iter::repeat(&0)).take(bound.len()).cmp(&bound)
    };
    !version.is_empty() && against(from) != Ordering::Less && against(to) != Ordering::Greater
}

/// What is wrong with a span that could never cover a version.
pub(super) fn mistake(span: &str) -> Option<String> {
    let is_bound =
        |bound: &str| bound.trim().split(['.', '-']).all(|part| part.parse::<u64>().is_ok()) || bound.trim().is_empty();
    match span.split_once("..") {
        Some((from, to)) if is_bound(from) && is_bound(to) => {
            let is_empty = !to.trim().is_empty() && !from.trim().is_empty() && !covers(span, from.trim());
            is_empty.then(|| format!("the range `{span}` runs backwards; put the older version first"))
        }
        None if !span.contains(['<', '>', '=']) => None,
        _ => Some(format!(
            "`{span}` is not a version or a range; write \"6.12\", \"6.1..6.12\", \"6.18..\" or \"..6.12\""
        )),
    }
}

/// The series that stands in for a version which is not among `measured`: the nearest below it, or else the oldest.
///
/// A version with no number is taken for a new one.
pub(super) fn stand_in<'a>(version: &str, measured: &'a [String]) -> Option<&'a str> {
    if measured.iter().any(|series| is_in_series(version, series)) {
        return None;
    }
    let (version, all) = (numbers(version), in_order(measured));
    let below = all.iter().rfind(|series| version.is_empty() || numbers(series) <= version);
    below.or(all.first()).copied()
}

/// The oldest first.
pub(super) fn in_order(measured: &[String]) -> Vec<&str> {
    let mut all: Vec<_> = measured.iter().map(String::as_str).collect();
    all.sort_by_key(|series| numbers(series));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_includes_the_whole_series_at_each_end() {
        let covered = |span| {
            let versions = ["5.15.0-91", "6.1.0-59-amd64", "6.2", "6.12.122+deb12", "6.18-rc1", "7.3.8", "unknown"];
            versions.map(|version| if covers(span, version) { 'x' } else { '.' }).iter().collect::<String>()
        };
        assert_eq!(covered("6.1"), ".x.....");
        assert_eq!(covered("6.1..6.12"), ".xxx...");
        assert_eq!(covered("6.12.."), "...xxx.");
        assert_eq!(covered("..6.1"), "xx.....");
        assert_eq!(covered("6.12.123 .. 7"), "....xx.");
        assert_eq!([covered("..6.1.0-58"), covered("6.1.0-58..6.1.0")], ["x......", ".x....."]);
    }

    #[test]
    fn a_measured_series_stands_for_its_last_release() {
        let covers_7_3 = |span: &str| any_covers_series(&[span.into()], "7.3");
        assert_eq!(["7.3", "..7.3", "7.3.6..", "..7.3.5"].map(covers_7_3), [true, true, true, false]);
    }

    #[test]
    fn the_nearest_measured_version_below_stands_in() {
        let measured = ["6.12", "6.1", "7.3"].map(String::from);
        let judged = ["6.12.9", "6.8.0-45", "6.19.1", "8.0", "5.15", "unknown"].map(|it| stand_in(it, &measured));
        assert_eq!(judged, [None, Some("6.1"), Some("6.12"), Some("7.3"), Some("6.1"), Some("7.3")]);
        assert_eq!(stand_in("6.1", &[]), None);
    }

    #[test]
    fn what_can_cover_nothing_is_a_mistake() {
        assert!(["6.12..6.1", ">=6.1", "6.1...6.12", "a..b"].iter().all(|span| mistake(span).is_some()));
        assert!(["6.1", "6.1.0-59", "..6", "6.12.50..6.12", "6.1..6.1"].iter().all(|span| mistake(span).is_none()));
    }
}
