//! Where the marks of a chart against message size go. The template draws them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Measure, Measurement, range, table};

const LEFT: f64 = 64.0;
const RIGHT: f64 = 616.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 280.0;
const MOST_SIZE_LABELS: usize = 9;

#[derive(Serialize)]
pub struct Chart {
    unit: &'static str,
    frame: [f64; 4],
    sizes: Vec<(f64, String)>,
    levels: Vec<(f64, String)>,
    series: BTreeMap<String, Vec<Point>>,
}

/// A median, with the range of its rounds.
#[derive(Serialize)]
struct Point {
    x: f64,
    y: f64,
    low: f64,
    high: f64,
    label: String,
}

/// Maps `value` from one interval onto another. The only value of an empty interval goes to the middle.
fn place(value: f64, (least, most): (f64, f64), (start, end): (f64, f64)) -> f64 {
    let part = if most > least { (value - least) / (most - least) } else { 0.5 };
    ((start + part * (end - start)) * 10.0).round() / 10.0
}

/// Round values from zero to at least `most`.
fn linear_levels(most: f64) -> Vec<f64> {
    let decade = 10_f64.powf((most / 5.0).log10().floor());
    let step =
        [1.0, 2.0, 5.0].map(|it| it * decade).into_iter().find(|step| most / step <= 6.0).unwrap_or(10.0 * decade);
    (0..=(most / step).ceil() as u32).map(|nth| f64::from(nth) * step).collect()
}

impl Chart {
    /// Bandwidth is drawn from zero, and latency, which spans decades, by its logarithm. Absent without figures.
    pub fn of(measure: Measure, results: &[&Measurement]) -> Option<Self> {
        let mut drawn: Vec<_> =
            results.iter().filter_map(|it| Some((it, it.figure().filter(|&it| it > 0.0)?))).collect();
        drawn.sort_by_key(|(result, _)| result.bench.size);
        let sizes: BTreeSet<_> = drawn.iter().map(|(result, _)| result.bench.size).collect();
        let across = (f64::from(*sizes.first()?).log2(), f64::from(*sizes.last()?).log2());
        let x = |size: u32| place(f64::from(size).log2(), across, (LEFT + 16.0, RIGHT - 16.0));

        let values = drawn.iter().flat_map(|(result, figure)| result.rounds.iter().chain([figure]));
        let (least, most) = range(values.copied().filter(|&value| value > 0.0));
        let (unit, levels, scale): (_, Vec<_>, fn(f64) -> f64) = match measure {
            Measure::Bandwidth => ("Gb/s", linear_levels(most), |value| value),
            Measure::Latency => {
                let decades = least.log10().floor() as i32..=most.log10().floor() as i32 + 1;
                ("µs", decades.map(|power| 10_f64.powi(power)).collect(), f64::log10)
            }
        };
        let up = (scale(*levels.first()?), scale(*levels.last()?));
        let y = |value: f64| place(scale(value), up, (BOTTOM, TOP)).clamp(TOP, BOTTOM);

        let mut series = BTreeMap::<_, Vec<_>>::new();
        for (result, figure) in drawn {
            let (low, high) = range(result.rounds.iter().copied().chain([figure]));
            let label = format!("{}: {} {unit}", table::size(result.bench.size), table::figure(figure));
            let point = Point { x: x(result.bench.size), y: y(figure), low: y(low), high: y(high), label };
            series.entry(result.bench.traffic()).or_default().push(point);
        }
        let labelled = sizes.iter().step_by(sizes.len().div_ceil(MOST_SIZE_LABELS));
        Some(Self {
            unit,
            frame: [LEFT, TOP, RIGHT, BOTTOM],
            sizes: labelled.map(|&size| (x(size), table::size(size))).collect(),
            levels: levels.into_iter().map(|level| (y(level), table::figure(level))).collect(),
            series,
        })
    }
}
