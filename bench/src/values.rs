//! The values of flags, as people type them.

use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantNames;

/// The largest message of any transport.
const LARGEST_SIZE: u32 = 1 << 31;
const LONGEST_SECONDS: f64 = 86_400.0;

/// One size, or the steps of a sweep.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Sizes(pub Vec<u32>);

pub fn word<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

fn size(text: &str) -> Result<u32, &'static str> {
    let text = text.trim().to_lowercase();
    let (digits, unit) = text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit.trim() {
        "" | "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        _ => return Err("write a whole number of bytes, such as 64, 4K or 1M"),
    };
    let bytes = digits.parse::<u32>().ok().and_then(|count| count.checked_mul(unit));
    bytes.filter(|bytes| (1..=LARGEST_SIZE).contains(bytes)).ok_or("a message holds from 1 byte to 2 GiB")
}

pub fn sizes(text: &str) -> Result<Sizes, &'static str> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let (first, last) = (size(first)?, size(last)?);
    if first > last {
        return Err("a sweep goes from the smaller size to the larger");
    }
    let doubling = std::iter::successors(Some(first), |size| size.checked_mul(2)).take_while(|&size| size < last);
    Ok(Sizes(doubling.chain([last]).collect()))
}

pub fn positive(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|value: &f64| value.is_finite() && *value > 0.0).ok_or("give a number above zero")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = Some(positive(text)?).filter(|&seconds| seconds <= LONGEST_SECONDS);
    seconds.map(Duration::from_secs_f64).ok_or("a bench runs for at most a day, which is 86400 seconds")
}

/// A bare number is a percentage if it is above 1.
pub fn share(text: &str) -> Result<f64, &'static str> {
    let value = positive(text.strip_suffix('%').unwrap_or(text))?;
    Ok(if text.ends_with('%') || value > 1.0 { value / 100.0 } else { value })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_units_and_sweeps() {
        assert_eq!(sizes("64KiB"), Ok(Sizes(vec![65536])));
        assert_eq!(sizes("1k..5000"), Ok(Sizes(vec![1024, 2048, 4096, 5000])));
        assert_eq!(sizes("1G..2G"), Ok(Sizes(vec![1 << 30, 1 << 31])));
        for wrong in ["", "0", "-1", "1.5K", "3G", "4G", "99999999999", "8..4", "8..", "4 pages"] {
            assert!(sizes(wrong).is_err(), "{wrong:?} was accepted");
        }
    }

    #[test]
    fn a_share_is_a_part_or_a_percentage() {
        assert_eq!(["90%", "90", "0.9", "1", "1%"].map(|text| share(text).unwrap()), [0.9, 0.9, 0.9, 1.0, 0.01]);
        assert!(["nan", "inf", "0", "%"].iter().all(|text| share(text).is_err()));
    }
}
