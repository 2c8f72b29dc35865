//! `verbcheck fabric`: the engine's two ends on different hosts.
//!
//! The controller opens no device. It starts an agent on each host, and relays what the ends of each link must know of
//! each other. The stages see that only as a `Network`, which the tests simulate.

mod agent;
mod conclusion;
mod culprits;
mod hosts;
mod judge;
mod launch;
mod network;
mod notes;
mod options;
mod ping;
mod plan;
mod remote;
mod schedule;
#[cfg(test)]
mod simulation;
mod stages;
mod survey;
mod topology;
mod wire;

use std::collections::BTreeMap;
use std::io;
use std::time::{Instant, SystemTime};

pub use agent::serve;
pub use options::Options;
use report::fabric::{Report, Stage, Test, Traffic, Verdict, table};

use self::hosts::HostSpec;
use self::launch::Launcher;
use self::network::Interrupted;
use self::notes::Notes;
use self::remote::{Fleet, Remote};
use self::stages::Stages;
use self::topology::{Pairing, Topology};
use crate::error::require;
use crate::loopback::Outcome;
use crate::{Error, output};

/// The subcommand that calls [`serve`].
pub const AGENT: &str = "fabric-agent";
/// Each has a result in memory for every test of the matrix.
const MOST_ORDERED_PAIRS: usize = hosts::MOST_HOSTS * hosts::MOST_HOSTS;

/// Runs what the options ask for, and prints and saves the results. An error means that nothing was judged.
pub fn run(options: &Options) -> Result<Outcome, Error> {
    let _folder = output::claim_folder(options.report.as_deref(), "fabric", Report::would_displace)?;
    let hosts = hosts::gather(&options.hosts, options.hosts_file.as_deref())?;
    plan::check(options)?;
    let launcher = Launcher::new(&options.reach, &hosts)?;
    let mut fleet = Fleet::new(launcher, hosts.len(), options.reach.host_timeout)?;

    let (mut report, clock) = (blank_report(), Instant::now());
    let pairing = if options.paths.rails { Pairing::ByRail } else { Pairing::EachWithEach };
    let mut topology = Topology::new(hosts.iter().map(|host| host.name.clone().into()), pairing);
    let mut notes = Notes::default();
    let mut remote = Remote { fleet: &mut fleet, patience: options.reach.host_timeout };
    report.interrupted = meet(&mut remote, &hosts, options, &mut topology, &mut notes).is_err();
    report.ports = topology.described();
    if !report.interrupted && can_begin(options, &topology, &mut notes)? {
        let tests = plan::tests(options, &topology)?;
        output::show(options.json, &table::opening(&report.ports));
        // Should this process be killed, an earlier run's report must not pass for this one's.
        save(options, &Report { interrupted: true, ..report.clone() })?;
        let stages = Stages { network: &mut remote, topology: &mut topology, options };
        report.interrupted = run_tests(stages, tests, &mut report, |text| output::show(options.json, text)).is_err();
    }
    report.seconds = clock.elapsed().as_secs_f64();
    conclusion::conclude(&mut report, &topology, notes, |host| fleet.fate(host).cloned());
    drop(fleet);

    output::show(options.json, &table::closing(&report));
    let saved = save(options, &report);
    if options.json {
        output::printed(report.write_json(io::stdout()))?;
    }
    saved.map(|()| match report.verdict() {
        Verdict::Pass | Verdict::Measured => Outcome::AsExpected,
        Verdict::Fail => Outcome::Failed,
        Verdict::NotRun => Outcome::Untested,
    })
}

fn blank_report() -> Report {
    let controller = crate::sysfs::text("/proc/sys/kernel/hostname").unwrap_or_default();
    Report {
        format: report::FORMAT,
        started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        seconds: 0.0,
        interrupted: false,
        environment: BTreeMap::from([
            ("controller".into(), controller),
            ("verbcheck".into(), env!("CARGO_PKG_VERSION").into()),
        ]),
        hosts: Vec::new(),
        ports: Vec::new(),
        findings: Vec::new(),
        remarks: Vec::new(),
        tests: Vec::new(),
    }
}

fn save(options: &Options, report: &Report) -> Result<(), Error> {
    options.report.iter().try_for_each(|folder| report.save(folder)).map_err(Error::refused)
}

/// Starts the agents, and learns what their hosts can do.
fn meet(
    remote: &mut Remote,
    hosts: &[HostSpec],
    options: &Options,
    topology: &mut Topology,
    notes: &mut Notes,
) -> Result<(), Interrupted> {
    remote.fleet.launch(hosts)?;
    survey::survey(remote.fleet, hosts, options, topology, notes)?;
    notes.review(topology, options);
    options.ipsec.map_or(Ok(()), |mode| survey::try_ipsec(remote, mode, topology, notes))
}

/// Whether there is a pair to test, and with `--ipsec` one that can run that too.
fn can_begin(options: &Options, topology: &Topology, notes: &mut Notes) -> Result<bool, Error> {
    let links = || topology.port_ids().flat_map(|port| topology.links_from(port));
    require!(
        links().nth(MOST_ORDERED_PAIRS).is_none(),
        "{} ports make more than {MOST_ORDERED_PAIRS} ordered pairs; {}name devices, or test the fabric in parts",
        topology.ports.len(),
        if options.paths.rails { "" } else { "give --rails, " }
    );
    let needed = options.ipsec.map_or(Traffic::Ping, |mode| Traffic::Tcp { streams: 1, ipsec: Some(mode) });
    let can_begin = links().any(|link| topology.can_carry(link, needed));
    if !can_begin {
        let lacking = if options.runs(Stage::Ipsec) && links().next().is_some() { "run IPsec" } else { "be tested" };
        notes.remarks = vec![format!("nothing was run, since no two hosts can {lacking}")];
    }
    Ok(can_begin)
}

fn run_tests(
    mut stages: Stages,
    tests: Vec<Test>,
    report: &mut Report,
    mut show: impl FnMut(&str),
) -> Result<(), Interrupted> {
    for mut test in tests {
        show(&format!("\n{}{}\n", test.title(), test.limit.map(|limit| format!(" ({limit})")).unwrap_or_default()));
        let finished = stages.run(&mut test);
        test.results.shrink_to_fit();
        show(&table::results(&test, &report.ports));
        report.tests.push(test);
        finished?;
    }
    Ok(())
}
