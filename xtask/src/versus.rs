//! `cargo xtask versus-perftest`: the benches and perftest, in turns, in one guest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, fs, io, thread};

use anyhow::{Context, Result, bail, ensure};
use guest::{Config, Ending, Machine, Software};
use report::bench::table::{figure, percent};
use report::bench::{Report, median, spread};

use crate::process::{self, cargo, read, target_directory};
use crate::setup::{self, Purpose};

/// How `/proc/net/tcp` shows perftest's server on its port, 18515, without the zeros of the peer's address.
const LISTENING: (&str, &str) = (":4853 ", ":0000 0A ");
/// The longest that either tool may take for one figure, in seconds.
const DEADLINE: &str = "120";
/// With a wider spread, a comparison neither meets its target nor misses it.
const WIDEST_SPREAD: f64 = 0.25;

#[derive(clap::Args)]
pub struct Args {
    /// How many turns each tool gets at each comparison
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(2..))]
    rounds: u32,
    /// How long a turn is timed
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 500, value_parser = clap::value_parser!(u32).range(10..=20_000))]
    turn: u32,
    /// Use this verbcheck, and build none
    #[arg(long, value_name = "FILE")]
    verbcheck: Option<PathBuf>,
    #[command(flatten)]
    software: Software,
    #[arg(long, hide = true)]
    in_guest: bool,
}

#[derive(Clone, Copy)]
enum Target {
    /// Within 10%.
    Alike,
    Times(f64),
    /// As far as the two spreads can tell.
    NoLess,
}

/// One message size of one perftest program, and what is held against what there.
struct Contest {
    program: &'static str,
    size: u32,
    /// Our flags, perftest's, and the target.
    comparisons: &'static [(&'static str, &'static str, Target)],
}

/// perftest's defaults, in our flags.
const AS_SMALL: &str = "--post-api classic --batch 1 --signal-every 100 --depth 128 --inline false";
const AS_LARGE: &str = "--post-api classic --batch 1 --signal-every 1 --depth 128 --inline false";
const AS_LATENCY: &str = "--post-api classic --inline false";

const CONTESTS: [Contest; 6] = [
    Contest {
        program: "ib_write_bw",
        size: 64,
        comparisons: &[
            (AS_SMALL, "", Target::Alike),
            ("", "", Target::Times(1.2)),
            ("", "-l 32 -Q 32 -I 64", Target::NoLess),
            ("", "-l 128 -Q 128 -t 256 -I 64", Target::NoLess),
        ],
    },
    Contest {
        program: "ib_write_bw",
        size: 65536,
        comparisons: &[
            (AS_LARGE, "", Target::Alike),
            ("", "", Target::NoLess),
            ("", "-l 8 -Q 8 -t 32", Target::NoLess),
        ],
    },
    Contest { program: "ib_read_bw", size: 65536, comparisons: &[(AS_LARGE, "", Target::Alike)] },
    Contest { program: "ib_send_bw", size: 65536, comparisons: &[(AS_LARGE, "", Target::Alike)] },
    Contest { program: "ib_write_lat", size: 64, comparisons: &[(AS_LATENCY, "-I 0", Target::Alike)] },
    Contest { program: "ib_read_lat", size: 64, comparisons: &[(AS_LATENCY, "", Target::Alike)] },
];

pub fn run(args: Args) -> Result<ExitCode> {
    let verbcheck = args.verbcheck.clone().unwrap_or(target_directory()?.join("debug/verbcheck"));
    if args.in_guest {
        return compare(&verbcheck, &args);
    }
    setup::ensure(Purpose::Perftest)?;
    if args.verbcheck.is_none() {
        process::run(&mut cargo("build"))?;
    }
    let machine = Machine::prepare(Config { software: args.software, ..Config::default() })?;
    println!(
        "Linux {}, {:?}. These figures tell nothing of hardware.\n",
        machine.kernel_release(),
        machine.accelerator()
    );
    let mut again = Command::new(env::current_exe()?);
    let (guest, mut streams) = machine.start(again.args(env::args_os().skip(1)).arg("--in-guest"))?;
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut streams.stderr, &mut io::stderr()).map_err(|_| guest.kill()));
        io::copy(&mut streams.stdout, &mut io::stdout()).inspect_err(|_| guest.kill())
    })?;
    match guest.wait() {
        Ending::Exited(status) => Ok(status.into()),
        ending => bail!("the guest did not finish: {ending:?}"),
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Entrant {
    Ours(&'static str),
    Perftest(&'static str),
}

fn compare(verbcheck: &Path, args: &Args) -> Result<ExitCode> {
    println!("| Bench | verbcheck | perftest | Ours (spread) | Theirs (spread) | Ratio | Target | |");
    println!("|---|---|---|--:|--:|--:|---|---|");
    let seconds = f64::from(args.turn) / 1e3;
    let mut is_all_met = true;
    for contest in &CONTESTS {
        let pairs =
            contest.comparisons.iter().map(|&(ours, theirs, _)| [Entrant::Ours(ours), Entrant::Perftest(theirs)]);
        let mut figures: BTreeMap<_, Vec<f64>> = pairs.flatten().map(|entrant| (entrant, Vec::new())).collect();
        // perftest times only whole seconds, so it gets as many messages as we move in a turn.
        let (_, msg_per_s) = contest.ours(verbcheck, contest.comparisons[0].0, seconds)?;
        let messages = ((msg_per_s * seconds) as u64).next_multiple_of(256);
        for round in 0..args.rounds {
            let mut order: Vec<_> = figures.iter_mut().collect();
            // Nobody always runs first, or on the heels of the same rival.
            if round % 2 == 1 {
                order.reverse();
            }
            for (entrant, figures) in order {
                figures.push(match *entrant {
                    Entrant::Ours(flags) => contest.ours(verbcheck, flags, seconds)?.0,
                    Entrant::Perftest(flags) => contest.perftest(flags, messages)?,
                });
            }
        }
        for &(ours, theirs, target) in contest.comparisons {
            let summary =
                |entrant| median(figures[&entrant].clone()).zip(spread(&figures[&entrant])).context("no figures");
            is_all_met &= contest.print(
                ours,
                theirs,
                target,
                [summary(Entrant::Ours(ours))?, summary(Entrant::Perftest(theirs))?],
            );
        }
    }
    Ok(if is_all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Contest {
    fn op(&self) -> &str {
        self.program.split('_').nth(1).expect("perftest's programs are named for their operation")
    }

    fn is_latency(&self) -> bool {
        self.program.ends_with("_lat")
    }

    /// The median latency in µs or the message rate, and then the message rate.
    fn ours(&self, verbcheck: &Path, flags: &str, seconds: f64) -> Result<(f64, f64)> {
        let measure = if self.is_latency() { "latency" } else { "bandwidth" };
        let line =
            format!("bench --json --rounds 1 --seconds {seconds} --measure {measure} --size {} {flags}", self.size);
        let mut command = Command::new("timeout");
        command.arg(DEADLINE).arg(verbcheck).args(line.split_whitespace()).args(["--op", self.op()]);
        let report: Report = serde_json::from_str(&read(&mut command)?)?;
        let result = report.results.first().context("verbcheck gave no result")?;
        let rate = result.msg_per_s.context("verbcheck gave no figure")?;
        Ok((result.latency.map_or(rate, |latency| latency.p50_us), rate))
    }

    /// The median latency in µs, or the message rate.
    fn perftest(&self, flags: &str, messages: u64) -> Result<f64> {
        // GID 1 is the guest's IPv4 address, which verbcheck chooses too. Peaks take quadratic time to find.
        let no_peak = if self.is_latency() { "" } else { "-N" };
        let line = format!("{DEADLINE} {} -F -x 1 -s {} -n {messages} {no_peak} {flags}", self.program, self.size);
        let mut server = Command::new("timeout").args(line.split_whitespace()).stdout(Stdio::null()).spawn()?;
        while !is_listening() {
            ensure!(server.try_wait()?.is_none(), "the server of `{line}` ended before it listened");
            thread::sleep(Duration::from_millis(20));
        }
        let printed = read(Command::new("timeout").args(line.split_whitespace()).arg("127.0.0.1"))?;
        server.wait()?;
        // After the size and the count: least, most and typical µs; or peak and mean MB/s, and millions a second.
        let figures = |line: &str| line.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>().ok();
        let found = printed.lines().filter_map(figures).find_map(|figures| figures.get(4).copied());
        let found = found.with_context(|| format!("`{line}` printed no figures:\n{printed}"))?;
        Ok(if self.is_latency() { found } else { found * 1e6 })
    }

    /// Prints a row from both medians and spreads, and returns whether the target is met.
    fn print(&self, our_flags: &str, their_flags: &str, target: Target, found: [(f64, f64); 2]) -> bool {
        let [(ours, our_spread), (theirs, their_spread)] = found;
        let ratio = ours / theirs;
        let (wanted, is_met) = match target {
            Target::Alike => ("within 10%".into(), (ratio - 1.0).abs() <= 0.1),
            Target::Times(factor) => (format!("{factor} times"), ratio >= factor),
            Target::NoLess => ("no less".into(), ratio >= 1.0 - our_spread.max(their_spread)),
        };
        let is_steady = our_spread.max(their_spread) <= WIDEST_SPREAD;
        let outcome = if is_met { "met" } else { "missed" };
        let (scale, unit) = match self.size {
            _ if self.is_latency() => (1.0, "µs"),
            size @ 1024.. => (f64::from(size) * 8e-9, "Gb/s"),
            _ => (1.0, "msg/s"),
        };
        let [ours, theirs] = found.map(|(median, spread)| format!("{} ({})", figure(median * scale), percent(spread)));
        println!(
            "| {} {}, {unit} | {} | {} | {ours} | {theirs} | {ratio:.2} | {wanted} | {} |",
            self.op(),
            report::bench::table::size(self.size),
            if our_flags.is_empty() { "defaults" } else { "as perftest" },
            if their_flags.is_empty() { "defaults".into() } else { format!("`{their_flags}`") },
            if is_steady { outcome } else { "too noisy" },
        );
        is_met && is_steady
    }
}

fn is_listening() -> bool {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| fs::read_to_string(path).unwrap_or_default());
    tables.concat().lines().any(|line| line.contains(LISTENING.0) && line.contains(LISTENING.1))
}
