//! Runs the tasks, and lays each kernel error at the right case's door.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use report::journal::Entry;
use report::{Ending, KernelError, Severity, StrayKernelError};

use super::ledger::Ledger;
use super::nextest::Turn;
use super::plan::{Stage, Task};
use super::session::Session;
use crate::wire::{Event, Job, Order, Run};
use crate::{Error, kernel_error};

/// How long the kernel gets to complain after a case; and after a suspect, or the whole run.
const SETTLE: Duration = Duration::from_millis(30);
const LONG_SETTLE: Duration = Duration::from_millis(500);
/// A driver's deferred work can fail after its case has ended, so cases stay suspects for a while.
const RECENT: Duration = Duration::from_secs(1);
const MAX_RECENT: usize = 24;

pub struct Scheduler<'a, 'b> {
    session: &'a mut Session,
    ledger: &'a mut Ledger<'b>,
    workers: usize,
    turn: Option<Turn>,
    recent: VecDeque<(Task, Instant)>,
}

impl<'a, 'b> Scheduler<'a, 'b> {
    pub fn new(session: &'a mut Session, ledger: &'a mut Ledger<'b>, workers: usize, turn: Option<Turn>) -> Self {
        Self { session, ledger, workers, turn, recent: VecDeque::new() }
    }

    /// Runs `tasks`, which are in order of stage.
    pub fn run(mut self, tasks: &[Task]) -> Result<(), Error> {
        let (together, alone) = tasks.split_at(tasks.partition_point(|task| task.stage == Stage::Together));
        let mut queue: VecDeque<_> = together.iter().copied().collect();
        while !queue.is_empty() && !self.ledger.has_had_enough() {
            let suspects = self.run_until_trouble(&mut queue)?;
            self.inquire(suspects, SETTLE)?;
        }
        for &task in alone {
            if self.ledger.has_had_enough() {
                break;
            }
            // A case that may do harm gets the time to do it, so that the next one is not blamed.
            let run = self.run_alone(task, if task.stage > Stage::Alone { LONG_SETTLE } else { SETTLE })?;
            self.recent.clear();
            if run.outcome.kernel_errors.is_empty() {
                self.recent.push_back((task, Instant::now()));
            }
            self.ledger.record(task.case, run)?;
        }
        // nextest would pay this wait for every case.
        if self.turn.is_none() { self.inquire(Vec::new(), LONG_SETTLE) } else { Ok(()) }
    }

    /// Runs cases side by side, until there are no more or the kernel errs. Returns the runs that it erred during.
    fn run_until_trouble(&mut self, queue: &mut VecDeque<Task>) -> Result<Vec<(Task, Run)>, Error> {
        let (mut running, mut suspects, mut is_troubled) = (Vec::<Task>::new(), Vec::new(), false);
        loop {
            while running.len() < self.workers && !is_troubled && !self.ledger.has_had_enough() {
                let is_free = |next: &mut Task| running.iter().all(|task| task.case.variant != next.case.variant);
                let Some(task) = queue.pop_front_if(is_free) else { break };
                self.start(task, Entry::Started)?;
                running.push(task);
            }
            if running.is_empty() {
                return Ok(suspects);
            }
            match self.next_event(&running)? {
                Some(Event::KernelTrouble) => {
                    is_troubled = true;
                    self.recent.retain(|(_, ended)| ended.elapsed() < RECENT);
                }
                Some(Event::Finished { variant, run }) => {
                    for task in running.extract_if(.., |task| task.case.variant == variant) {
                        if is_troubled {
                            suspects.push((task, (*run).clone()));
                        } else {
                            self.remember(task);
                            self.ledger.record(task.case, (*run).clone())?;
                        }
                    }
                }
                Some(_) => {}
                None => {
                    suspects.extend(running.into_iter().map(|task| (task, Ending::MachineLost.into())));
                    return Ok(suspects);
                }
            }
        }
    }

    fn remember(&mut self, task: Task) {
        self.recent.retain(|(earlier, _)| earlier.case.variant != task.case.variant);
        if self.recent.len() == MAX_RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back((task, Instant::now()));
    }

    fn start(&mut self, task: Task, entry: fn(String) -> Entry) -> Result<(), Error> {
        if self.session.is_down() {
            self.ledger.console.status("restarting the guest");
        }
        let link = self.session.link()?;
        self.ledger.begin(task.case, entry)?;
        let job = Job { variant: task.case.variant, name: task.case.name.clone(), deadline: task.deadline };
        link.send(&Order::Run(job));
        Ok(())
    }

    fn next_event(&mut self, running: &[Task]) -> Result<Option<Event>, Error> {
        let event = self.session.next()?;
        if let Some(Event::Progress { variant, text }) = &event
            && let Some(task) = running.iter().find(|task| task.case.variant == *variant)
        {
            self.ledger.console.status(&format!("{}: {text}", task.case.name));
        }
        Ok(event)
    }

    /// Runs a case in a fresh process with nothing beside it, so that any kernel error is its own.
    fn run_alone(&mut self, task: Task, settle: Duration) -> Result<Run, Error> {
        self.take_machine()?;
        self.start(task, Entry::StartedAlone)?;
        let mut run = loop {
            match self.next_event(&[task])? {
                Some(Event::Finished { run, .. }) => break *run,
                Some(_) => {}
                None => break Ending::MachineLost.into(),
            }
        };
        run.outcome.kernel_errors = self.session.settle(settle)?;
        Ok(run)
    }

    /// Under nextest, waits for the other processes' cases. Returns the kernel errors that those caused meanwhile.
    fn take_machine(&mut self) -> Result<Vec<KernelError>, Error> {
        let Some(turn) = &self.turn else { return Ok(Vec::new()) };
        turn.take_machine()?;
        self.session.settle(Duration::ZERO)
    }

    /// If the kernel has erred, reruns `suspects` singly, and then the cases that had just ended.
    fn inquire(&mut self, suspects: Vec<(Task, Run)>, settle: Duration) -> Result<(), Error> {
        let mut errors = self.session.settle(settle)?;
        if errors.is_empty() {
            return suspects.into_iter().try_for_each(|(task, run)| self.ledger.record(task.case, run));
        }
        let mut recent: Vec<_> = self.recent.drain(..).rev().map(|(task, _)| task).collect();
        recent.retain(|task| suspects.iter().all(|(suspect, _)| suspect.case.variant != task.case.variant));
        let candidates: Vec<_> = suspects.iter().map(|(task, _)| task).chain(&recent).map(|task| task.case).collect();
        self.ledger.console.announce(&format!("the kernel erred, so cases are rerun singly: {}", errors[0].headline));

        // Whatever ends the inquiry, an error that it has not explained stays on record.
        let inquiry = self.rerun_singly(suspects, recent, &mut errors);
        for error in errors {
            match candidates.iter().find(|case| self.ledger.is_pinned(case, &error)) {
                Some(case) if inquiry.is_ok() => self.ledger.add_kernel_error(case, error)?,
                _ => {
                    let suspects = candidates.iter().map(|case| case.name.clone()).collect();
                    self.ledger.record_stray(StrayKernelError { error, suspects })?;
                }
            }
        }
        inquiry
    }

    /// Takes from `errors` those that come again.
    fn rerun_singly(
        &mut self,
        suspects: Vec<(Task, Run)>,
        recent: Vec<Task>,
        errors: &mut Vec<KernelError>,
    ) -> Result<(), Error> {
        let was_fatal = errors.iter().any(|error| error.severity == Severity::Fatal);
        strike_out(errors, &self.take_machine()?);
        for (task, first) in suspects {
            let again = self.run_alone(task, LONG_SETTLE)?;
            strike_out(errors, &again.outcome.kernel_errors);
            // An oops can fail its bystanders. A WARNING cannot, so a second try must not wipe out their failures.
            let stands = !was_fatal && again.outcome.kernel_errors.is_empty();
            self.ledger.record(task.case, if stands { first } else { again })?;
        }
        for task in recent {
            if errors.is_empty() {
                break;
            }
            let again = self.run_alone(task, LONG_SETTLE)?;
            strike_out(errors, &again.outcome.kernel_errors);
            self.ledger.journal(&Entry::Idle)?;
            if !again.outcome.kernel_errors.is_empty() {
                self.ledger.amend(task.case, again)?;
            }
        }
        if let Some(turn) = self.turn.as_ref().filter(|_| !errors.is_empty()) {
            turn.await_other_inquiries()?;
            strike_out(errors, &self.session.settle(Duration::ZERO)?);
        }
        Ok(())
    }
}

/// A death that names no function is accounted for by any other.
fn strike_out(errors: &mut Vec<KernelError>, recurred: &[KernelError]) {
    let is_unnamed_death = |error: &KernelError, again: &KernelError| {
        error.function.is_none() && error.severity == Severity::Fatal && again.severity == Severity::Fatal
    };
    errors.retain(|error| !recurred.iter().any(|it| kernel_error::is_same(error, it) || is_unnamed_death(error, it)));
}
