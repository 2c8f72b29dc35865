//! `verbcheck bench`: both ends of each link in this process.

mod calibrate;
mod in_guest;
mod judge;
mod measure;
mod options;
mod pair;
mod plan;
mod route;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::{Instant, SystemTime};

pub use measure::measure;
pub use options::Options;
pub use pair::Pair;
use report::bench::table::Table;
use report::bench::{Report, Verdict};
pub use route::Route;

use crate::error::require;
use crate::{Error, output};

/// How a run of benches ended, as its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    AsExpected = 0,
    /// A limit was missed, or the NIC misbehaved.
    Failed = 1,
    /// A bench could not be set up.
    Untested = 2,
}

/// Runs what the options ask for, and prints and saves the results. An error means that nothing was judged.
pub fn run(options: &Options) -> Result<Outcome, Error> {
    let wishes = plan::wishes(options)?;
    output::prepare_folder(options.report.as_deref(), "bench", Report::would_displace)?;
    if options.guest && !in_guest::is_inside() {
        return in_guest::run(options);
    }
    require!(options.guest || !options.software.is_chosen(), "--kernel, --module and --rdma-core need --guest");

    let mut remarks = Vec::new();
    let routes = Route::chosen(options, &mut remarks)?;
    let mut plan = Vec::new();
    for route in &routes {
        plan.extend(plan::admitted(&wishes, route, &mut remarks)?.into_iter().map(|workload| (route, workload)));
    }
    let benches: Vec<_> = plan.iter().map(|(route, workload)| route.bench(workload)).collect();
    remarks.extend(judge::remarks(options, &routes, &benches));

    let (started, clock) = (humantime::format_rfc3339_seconds(SystemTime::now()).to_string(), Instant::now());
    let environment = environment(options, &routes);
    let mut report =
        Report { format: report::FORMAT, started, seconds: 0.0, environment, remarks, results: Vec::new() };
    let show = |text: String| output::show(options.json, &text);
    report.environment.iter().for_each(|(name, value)| show(format!("{name:10} {value}\n")));
    report.remarks.iter().for_each(|remark| show(format!("Note: {remark}.\n")));

    let mut table = Table::new(benches.iter().map(|bench| bench.traffic().len()).fold(7, usize::max));
    for (route, workload) in plan {
        let result = measure(route, &workload, options);
        show(table.lines(&result));
        report.results.push(result);
    }
    report.seconds = clock.elapsed().as_secs_f64();
    show(format!("\n{} in {:.1} s\n", summary(&report), report.seconds));

    if options.json {
        output::printed(io::stdout().write_all(report.to_json().as_bytes()))?;
    }
    options.report.iter().try_for_each(|folder| report.save(folder)).map_err(Error::refused)?;
    Ok(match (report.has(Verdict::Fail), report.has(Verdict::NotRun)) {
        (true, _) => Outcome::Failed,
        (_, true) => Outcome::Untested,
        _ => Outcome::AsExpected,
    })
}

fn environment(options: &Options, routes: &[Route]) -> BTreeMap<String, String> {
    let versions = &routes[0].from.target.versions;
    let host = || crate::sysfs::text("/proc/sys/kernel/hostname").unwrap_or_default();
    let mut facts = BTreeMap::from([
        ("machine".into(), if options.guest { "SoftRoCE guest".into() } else { host() }),
        ("kernel".into(), versions.kernel.clone()),
        ("rdma-core".into(), versions.rdma_core.clone()),
        ("verbcheck".into(), env!("CARGO_PKG_VERSION").into()),
    ]);
    facts.extend(routes.iter().flat_map(Route::facts));
    facts
}

fn summary(report: &Report) -> String {
    let counts = [Verdict::Measured, Verdict::Pass, Verdict::Fail, Verdict::NotRun].map(|verdict| {
        let count = report.results.iter().filter(|result| result.verdict == verdict).count();
        (count > 0).then(|| format!("{count} {verdict}"))
    });
    counts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
