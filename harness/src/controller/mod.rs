//! A run from its flags to its exit status.

mod console;
mod environment;
mod interrupt;
mod ledger;
mod libtest;
mod link;
mod nextest;
mod plan;
mod schedule;
mod select;
mod session;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use introspection::Profile;
use report::journal::{Journal, Recovered};
use report::{Environment, Report, Tier, Verdict};

use crate::registry::{Case, REPLAY_CHECKS, catalogue};
use crate::wire::Site;
use crate::{Error, RunOptions, Setting, Status};
use console::Console;
use ledger::{Ledger, Terms};
use link::Venue;
use nextest::Turn;
use plan::{Agenda, Interruption};
use schedule::Scheduler;
pub use select::nearest_case;
use session::Session;

/// Many cases spend their time waiting. The memlock limit is no bar to this, as each process has its own.
const WORKERS_PER_CPU: usize = 2;
const MAX_DEFAULT_WORKERS: usize = 16;

/// How the user started the run, which is how a case is rerun.
#[derive(Clone, Copy, Debug)]
pub enum Launcher {
    CargoTest,
    /// This program, with these words before the flags.
    Program(&'static [&'static str]),
}

impl Launcher {
    fn words(self) -> Vec<String> {
        let Self::Program(subcommand) = self else { return ["cargo", "test", "--"].map(String::from).into() };
        let program = nearby(std::env::args_os().next().unwrap_or_default().into()).display().to_string();
        std::iter::once(program).chain(subcommand.iter().map(|word| word.to_string())).collect()
    }
}

/// Runs the cases that `options` select, prints the results and writes the report.
pub fn run(options: &RunOptions, launcher: Launcher) -> Result<Status, Error> {
    let earlier = options.rerun_failed.as_deref().map(Report::load).transpose()?;
    let matching = select::matching(catalogue(), options, earlier.as_ref());
    if options.libtest.list {
        libtest::list(options, &matching);
        return Ok(Status::AsExpected);
    }
    // `cargo bench --all-targets` starts the suite like this, and libtest runs no tests then.
    if options.libtest.bench {
        return Ok(Status::AsExpected);
    }
    if earlier
        .as_ref()
        .is_some_and(|earlier| earlier.failures().next().is_none() && earlier.stray_kernel_errors.is_empty())
    {
        return Err(Error::NothingFailed);
    }
    let tier = options.tier().max(earlier.map_or(Tier::Default, |earlier| earlier.environment.tier));
    let selected = select::at_tier(catalogue(), matching, options, tier)?;
    let mut controller = Controller::new(options, launcher, selected, tier)?;

    let turn = (nextest::is_driving() && !options.guest).then(Turn::shared).transpose()?;
    interrupt::catch()?;
    let report = match controller.conduct(turn) {
        Err(_) if interrupt::check().is_err() && !options.resume => controller.nothing_run(),
        report => report?,
    };
    controller.conclude(report)
}

struct Controller<'a> {
    options: &'a RunOptions,
    launcher: Launcher,
    selected: Vec<&'static Case>,
    tier: Tier,
    report_dir: Option<PathBuf>,
    replay: Option<PathBuf>,
    named_profile: Option<Profile>,
    resumed: Option<Recovered>,
    console: Console,
    start: Instant,
}

impl<'a> Controller<'a> {
    /// Finds every mistake that can be found without a device, before a guest is booted for nothing.
    fn new(
        options: &'a RunOptions,
        launcher: Launcher,
        selected: Vec<&'static Case>,
        tier: Tier,
    ) -> Result<Self, Error> {
        if options.software.is_chosen() && !options.guest {
            return Err(Error::SoftwareWithoutGuest);
        }
        let named_profile = options.device.wanted_profile().map(Profile::open).transpose()?;
        named_profile.iter().try_for_each(check_profile)?;
        let replay = usable("--replay", &options.replay, |path| {
            File::open(path)?;
            REPLAY_CHECKS.iter().try_for_each(|check| check(path))
        })?;
        // nextest's processes would overwrite each other's reports.
        let own_folder = if nextest::is_driving() { selected[0].name.as_str() } else { "" };
        let report = options.report.as_ref().map(|folder| folder.join(own_folder));
        let resumed = report.as_deref().filter(|_| options.resume).map(Recovered::load).transpose()?;
        let report_dir = usable("--report", &report, |path| fs::create_dir_all(path))?;
        let (console, start) = (Console::new(options), Instant::now());
        Ok(Self { options, launcher, selected, tier, report_dir, replay, named_profile, resumed, console, start })
    }

    fn conduct(&mut self, turn: Option<Turn>) -> Result<Report, Error> {
        let mut session = Session::new(Venue::prepare(self.options, self.report_dir.clone())?, self.options);
        if self.options.guest {
            self.console.status("booting the guest");
        }
        let site = session.open()?;
        let setting = self.setting(&site)?;
        self.console.header(&environment::header(&setting));
        environment::caveats(&site, &setting).iter().for_each(|caveat| self.console.announce(caveat));

        let (mut report, interruption) = self.opening_report(environment::describe(&site, &setting, self.options))?;
        // Under nextest this would fail every case, and not just those that need the feature.
        if !nextest::is_driving() {
            let lost = setting.profile.lost_features(&site.target.features);
            report.lost_features = lost.iter().map(ToString::to_string).collect();
        }
        let journal = self.report_dir.as_deref().map(|folder| Journal::begin(folder, &report)).transpose()?;
        let default_workers = (site.cpus * WORKERS_PER_CPU).min(MAX_DEFAULT_WORKERS);
        let workers = self.options.workers().map_or(default_workers, usize::from);
        let terms = self.terms(setting.profile.clone(), site.target.versions);
        let mut ledger = Ledger::new(terms, report, journal, &mut self.console);
        let agenda = Agenda::draw_up(&self.selected, &setting, &interruption, &ledger);
        ledger.console.open(self.options, &agenda.order, agenda.decided.len() + agenda.tasks.len(), workers);

        session.brief(setting);
        let ran = agenda.decided.into_iter().try_for_each(|(case, ending)| ledger.record(case, ending.into()));
        let ran = ran.and_then(|()| Scheduler::new(&mut session, &mut ledger, workers, turn).run(&agenda.tasks));
        drop(session);
        let has_had_enough = ledger.has_had_enough();
        let mut report = ledger.close(&self.selected);
        let was_cut_short =
            has_had_enough && (self.options.repeat > 1 || report.tally().contains_key(&Verdict::NotRun));
        report.remarks.extend(was_cut_short.then(|| "--fail-fast ended the run at its first failure".into()));
        report.remarks.extend(ran.err().map(|error| error.to_string()));
        Ok(report)
    }

    fn setting(&mut self, site: &Site) -> Result<Setting, Error> {
        let options = self.options;
        let profile = match self.named_profile.take() {
            Some(profile) => profile.paced_for(site.target.ids),
            None => {
                let profile = Profile::choose(&options.device, site.target.ids)?;
                check_profile(&profile)?;
                profile
            }
        };
        Ok(Setting {
            target: site.target.clone(),
            profile,
            seed: options.seed,
            tier: self.tier,
            soak: options.soak,
            replay: self.replay.clone(),
            timeout_scale: options.timeout_scale(),
            report_dir: self.report_dir.clone(),
            // Whoever cannot read a guest's log is an ordinary user there, and could not tell an oops from a crash.
            disposable: options.allow_unsafe || (site.disposable && site.kernel_log_unreadable.is_none()),
        })
    }

    fn terms(&self, profile: Profile, versions: introspection::Versions) -> Terms<'a> {
        Terms {
            options: self.options,
            profile,
            versions,
            tier: self.tier,
            report_dir: self.report_dir.clone(),
            command: self.launcher.words(),
        }
    }

    fn empty_report(&self, environment: Environment) -> Report {
        let started = humantime::format_rfc3339_seconds(SystemTime::now() - self.start.elapsed());
        Report::new(environment, self.options.strictness(), started.to_string())
    }

    /// The report of a run that was interrupted before it had a device.
    fn nothing_run(&mut self) -> Report {
        let mut report = self.empty_report(Environment { tier: self.tier, ..Environment::default() });
        report.remarks.push(Error::Interrupted.to_string());
        let terms = self.terms(Profile::default(), Default::default());
        Ledger::new(terms, report, None, &mut self.console).close(&self.selected)
    }

    /// An empty report, or that of the run to resume with what it was doing when its machine went down.
    fn opening_report(&mut self, environment: Environment) -> Result<(Report, Interruption), Error> {
        let Some(Recovered { mut report, in_flight, was_alone }) = self.resumed.take() else {
            return Ok((self.empty_report(environment), Interruption::default()));
        };
        environment::check_is_same(&report.environment, &environment)?;
        let mut remark = format!("resumed after {} cases", report.cases.len());
        if !in_flight.is_empty() {
            let names = in_flight.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
            remark += &format!("; in flight when the run was cut off: {names}");
        }
        self.console.announce(&remark);
        report.remarks.push(remark);
        report.strictness = self.options.strictness();
        Ok((report, Interruption { in_flight, was_alone }))
    }

    fn conclude(mut self, mut report: Report) -> Result<Status, Error> {
        report.seconds = self.start.elapsed().as_millis() as f64 / 1000.0;
        let saved = self.report_dir.as_deref().map_or(Ok(()), |folder| report.save(folder));
        // To nextest, which runs one case at a time, a skip must not be a failure.
        let is_untested = report.cases.iter().all(|case| case.verdict == Verdict::Skip) && !nextest::is_driving();
        let status = match (report.has_failed(), is_untested) {
            (true, _) => Status::Misbehaved,
            (false, true) => Status::Untested,
            (false, false) => Status::AsExpected,
        };
        let page = self.report_dir.as_deref().filter(|_| saved.is_ok()).map(|folder| nearby(Report::page(folder)));
        self.console.summary(&report, status, page.as_deref());
        saved?;
        if status == Status::Untested { Err(Error::AllSkipped) } else { Ok(status) }
    }
}

/// `path` in its short form, if it is below the current folder.
fn nearby(path: PathBuf) -> PathBuf {
    let below = std::env::current_dir().ok().and_then(|here| Some(Path::new(".").join(path.strip_prefix(here).ok()?)));
    below.unwrap_or(path)
}

fn check_profile(profile: &Profile) -> Result<(), introspection::ProfileError> {
    profile.check_cases(&catalogue().iter().map(|case| &case.name).collect::<Vec<_>>())
}

/// The absolute form of a flag's path, which holds in a guest too, once `prepare` has succeeded on it.
fn usable(
    flag: &'static str,
    path: &Option<PathBuf>,
    prepare: impl FnOnce(&Path) -> io::Result<()>,
) -> Result<Option<PathBuf>, Error> {
    let Some(path) = path else { return Ok(None) };
    let absolute = prepare(path).and_then(|()| path.canonicalize());
    absolute.map(Some).map_err(|cause| Error::UnusablePath { flag, path: path.clone(), cause })
}
