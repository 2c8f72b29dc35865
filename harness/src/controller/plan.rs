//! Decides for each case whether, when and for how long it runs.

use std::collections::BTreeSet;
use std::time::Duration;

use introspection::Gate;
use report::Ending;

use super::ledger::Ledger;
use crate::registry::{Case, Hazard};
use crate::{RunOptions, Setting};

/// The parts of a run, in order. In all but the first, cases run one at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Together,
    Alone,
    /// The profile pins a kernel error on it, or it was running when the run that this one resumes was cut off.
    Suspected,
    Exhausting,
    Deadly,
}

#[derive(Clone, Copy)]
pub struct Task {
    pub case: &'static Case,
    pub stage: Stage,
    pub deadline: Duration,
}

/// The error is the reason to skip the case.
fn plan(case: &'static Case, setting: &Setting, options: &RunOptions) -> Result<Task, String> {
    let (declared, profile) = (case.declaration, setting.profile.for_case(&case.name, &setting.target.versions));
    if let Some(reason) = profile.skip_reason() {
        return Err(reason);
    }
    // A lost feature is left to the worker, which fails the case.
    let mut gates = declared.needs.iter().map(|&feature| setting.profile.gate(feature, &setting.target.features));
    if let Some(Gate::Absent(reason)) = gates.find(|gate| *gate != Gate::Open) {
        return Err(reason);
    }
    let hazard = match (profile.unsafe_reason(), declared.hazard) {
        (_, Some(Hazard::KillsKernel(why))) => Some((Stage::Deadly, format!("it can kill the kernel: {why}"))),
        (Some(why), _) => Some((Stage::Deadly, format!("it is unsafe on this NIC: {why}"))),
        (_, Some(Hazard::Exhausts(why))) => Some((Stage::Exhausting, format!("it exhausts the device: {why}"))),
        (None, None) => None,
    };
    let may_do_harm = options.allow_unsafe || (setting.disposable && !profile.is_unsafe_even_in_guest());
    let stage = match hazard {
        Some((stage, _)) if may_do_harm => stage,
        Some((_, why)) => return Err(format!("needs --unsafe, as {why}")),
        // Beside others, its kernel error would only have to be traced back to it.
        None if profile.deviations().any(|it| it.kernel_error.is_some()) => Stage::Suspected,
        None if declared.alone => Stage::Alone,
        None => Stage::Together,
    };
    let soak = setting.soak.filter(|_| declared.soaks).unwrap_or_default();
    let deadline = Duration::from_secs(declared.seconds.into()).mul_f64(setting.timeout_scale) + soak;
    Ok(Task { case, stage, deadline })
}

/// The cases that were running when a resumed run was cut off.
#[derive(Default)]
pub struct Interruption {
    pub in_flight: BTreeSet<String>,
    pub was_alone: bool,
}

/// What is left to do.
pub struct Agenda {
    /// Cases that end so without running.
    pub decided: Vec<(&'static Case, Ending)>,
    pub tasks: Vec<Task>,
    /// Each selected case once, in the order in which results are expected.
    pub order: Vec<&'static Case>,
}

impl Agenda {
    pub fn draw_up(
        selected: &[&'static Case],
        setting: &Setting,
        interruption: &Interruption,
        ledger: &Ledger,
    ) -> Self {
        let (mut decided, mut rounds, mut order) = (Vec::new(), Vec::new(), Vec::new());
        for &case in selected {
            let was_in_flight = interruption.in_flight.contains(&case.name);
            let runs = ledger.runs_left(case);
            let mut stage = None;
            match plan(case, setting, ledger.options()) {
                _ if was_in_flight && interruption.was_alone => decided.push((case, Ending::MachineLost)),
                _ if runs == 0 => {}
                Err(reason) => decided.push((case, Ending::Skipped { reason })),
                Ok(mut task) => {
                    task.stage = task.stage.max(if was_in_flight { Stage::Suspected } else { Stage::Together });
                    stage = Some(task.stage);
                    rounds.extend((0..runs).map(|round| (round, task)));
                }
            }
            order.push((stage, case));
        }
        rounds.sort_by_key(|(round, task)| (task.stage, *round));
        order.sort_by_key(|(stage, _)| *stage);
        let (tasks, order) = (rounds.into_iter().map(|it| it.1).collect(), order.into_iter().map(|it| it.1).collect());
        Self { decided, tasks, order }
    }
}
