//! The flags of `verbcheck bench` and `cargo bench`.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use introspection::DeviceFlags;
use strum::VariantNames;

use crate::{Measure, Op, PostApi, Transport};

/// The largest message of any transport.
const LARGEST_SIZE: u32 = 1 << 31;
const LONGEST_SECONDS: f64 = 86_400.0;

/// Measure bandwidth, message rate and latency in loopback
#[derive(clap::Parser, Clone, Debug)]
#[command(
    after_help = "Exit status: 0 all was measured and met any limits, 1 a limit was missed or the NIC misbehaved, \
                        2 something could not be measured."
)]
pub struct Options {
    /// Operations [default: write,read,send,fetch-add]
    #[arg(long, value_name = "OP,...", value_delimiter = ',', value_parser = word::<Op>(), ignore_case = true)]
    pub(super) op: Vec<Op>,

    /// Transports
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = word::<Transport>(), ignore_case = true)]
    #[arg(default_value = "rc")]
    pub(super) transport: Vec<Transport>,

    /// Message sizes such as 64,4K,1M, or a sweep that doubles such as 64..1M [default: 64,4K,64K]
    #[arg(long, value_name = "BYTES,...", value_delimiter = ',', value_parser = sizes)]
    pub(super) size: Vec<Sizes>,

    /// Every power of two from 2 bytes to 8 MiB that the transport and the device allow
    #[arg(long, conflicts_with = "size")]
    pub(super) sweep: bool,

    /// What to find [default: both, or with --op and no latency limit only bandwidth]
    #[arg(long, value_name = "WHAT,...", value_delimiter = ',', value_parser = word::<Measure>(), ignore_case = true)]
    pub(super) measure: Vec<Measure>,

    /// Measure bandwidth with requests from both ends at once
    #[arg(long, alias = "bidirectional")]
    pub(super) both_ways: bool,

    /// QPs at each end, for bandwidth [default: one for each thread]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub(super) qps: Option<u32>,

    /// Threads at each end, for bandwidth
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub(super) threads: u32,

    /// The service level
    #[arg(long, alias = "sl", value_name = "N", default_value_t = 0, value_parser = value_parser!(u8).range(..16))]
    pub(super) service_level: u8,

    /// The traffic class, where packets have a route header
    #[arg(long, alias = "tclass", value_name = "N", default_value_t = 0)]
    pub(super) traffic_class: u8,

    /// The timed part of each bench, which its rounds share
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    pub(super) seconds: Duration,

    /// How many rounds give the median and the spread
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..=1000))]
    pub(super) rounds: u32,

    /// Print JSON, and the table on standard error
    #[arg(long)]
    pub(super) json: bool,

    /// Write report.json and report.html into this folder
    #[arg(long, value_name = "DIR")]
    pub(super) report: Option<PathBuf>,

    #[command(flatten)]
    pub(super) limits: Limits,

    #[command(flatten)]
    pub(super) pins: Pins,

    #[command(flatten)]
    pub(super) device: DeviceFlags,

    /// Put the responder on this device
    #[arg(long, value_name = "NAME", help_heading = "Device")]
    pub(super) peer_device: Option<String>,

    /// Put the responder on this port
    #[arg(long, value_name = "N", help_heading = "Device")]
    pub(super) peer_port: Option<u8>,

    /// Measure every active port of every device in turn, each to itself
    #[arg(long, conflicts_with_all = ["device_name", "peer_device", "peer_port"], help_heading = "Device")]
    pub(super) all_devices: bool,

    /// Measure SoftRoCE in a disposable virtual machine, and not this machine's NIC
    #[arg(long, env = "VERBCHECK_GUEST", value_parser = BoolishValueParser::new(), help_heading = "Guest")]
    pub(super) guest: bool,

    #[command(flatten, next_help_heading = "Guest")]
    pub(super) software: guest::Software,

    /// Cargo passes this to every bench
    #[arg(long, hide = true)]
    bench: bool,
}

/// What decides the exit status.
#[derive(clap::Args, Clone, Debug)]
#[command(about = None, long_about = None, next_help_heading = "Verdict")]
pub(super) struct Limits {
    /// Fail RC write, read and send of 64 KiB or more below this share of the link, such as 90% or 0.9
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub min_share: Option<f64>,

    /// The link's data rate, in place of what the port reports
    #[arg(long, value_name = "GBIT/S", value_parser = positive)]
    pub link_rate: Option<f64>,

    /// Fail a median latency above this
    #[arg(long, alias = "max-latency", value_name = "MICROSECONDS", value_parser = positive)]
    pub max_p50: Option<f64>,

    /// Fail a 99th percentile above this
    #[arg(long, value_name = "MICROSECONDS", value_parser = positive)]
    pub max_p99: Option<f64>,

    /// Fail a 99.9th percentile above this
    #[arg(long, value_name = "MICROSECONDS", value_parser = positive)]
    pub max_p99_9: Option<f64>,
}

impl Limits {
    pub fn has_latency(&self) -> bool {
        self.max_p50.or(self.max_p99).or(self.max_p99_9).is_some()
    }
}

/// The parts of the tuning that are not left to calibration and defaults.
#[derive(clap::Args, Clone, Copy, Debug)]
#[command(about = None, long_about = None, next_help_heading = "Tuning")]
pub(super) struct Pins {
    /// Post with ibv_post_send (classic) or ibv_wr_* (wr) [default: calibrated]
    #[arg(long, value_name = "API", value_parser = word::<PostApi>(), ignore_case = true)]
    pub post_api: Option<PostApi>,

    /// Requests in one post [default: calibrated]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1 << 20))]
    pub batch: Option<u32>,

    /// Whether payloads are copied into the request [default: calibrated, up to 220 bytes]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub inline: Option<bool>,

    /// Requests that a QP may have outstanding [default: 2 MiB of messages, from 4 to 256]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1 << 24))]
    pub depth: Option<u32>,

    /// Requests for each completion [default: a quarter of the depth]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1 << 20))]
    pub signal_every: Option<u32>,
}

/// One size, or the steps of a sweep.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sizes(pub Vec<u32>);

fn word<T>() -> impl TypedValueParser<Value = T>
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

fn sizes(text: &str) -> Result<Sizes, &'static str> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let (first, last) = (size(first)?, size(last)?);
    if first > last {
        return Err("a sweep goes from the smaller size to the larger");
    }
    let doubling = std::iter::successors(Some(first), |size| size.checked_mul(2)).take_while(|&size| size < last);
    Ok(Sizes(doubling.chain([last]).collect()))
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|value: &f64| value.is_finite() && *value > 0.0).ok_or("give a number above zero")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = Some(positive(text)?).filter(|&seconds| seconds <= LONGEST_SECONDS);
    seconds.map(Duration::from_secs_f64).ok_or("a bench runs for at most a day, which is 86400 seconds")
}

/// A bare number is a percentage if it is above 1.
fn share(text: &str) -> Result<f64, &'static str> {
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
