//! The kernel errors that have been seen, and not yet laid at a case's door.

use report::{KernelError, Severity, StrayKernelError};

use crate::kernel_error;

#[derive(Default)]
pub struct Unexplained {
    open: Vec<StrayKernelError>,
    /// As far as they were logged when they were first seen, which may be before they name their function.
    glimpsed: Vec<StrayKernelError>,
    /// What the journal has.
    told: Vec<StrayKernelError>,
}

fn with_suspects(errors: Vec<KernelError>, suspects: &[String]) -> Vec<StrayKernelError> {
    errors.into_iter().map(|error| StrayKernelError { error, suspects: suspects.to_vec() }).collect()
}

impl Unexplained {
    pub fn inheriting(open: Vec<StrayKernelError>) -> Self {
        Self { told: open.clone(), open, glimpsed: Vec::new() }
    }

    /// Notes errors that the log has not settled on, in place of an earlier sight of them.
    pub fn glimpse(&mut self, errors: Vec<KernelError>, suspects: Vec<String>) {
        if !errors.is_empty() {
            self.glimpsed = with_suspects(errors, self.glimpsed.first().map_or(&suspects, |first| &first.suspects));
        }
    }

    /// What the log has settled on, with the WARNINGs glimpsed before. A guest that died shows only its last error.
    pub fn settled(&mut self, errors: Vec<KernelError>) -> Vec<KernelError> {
        let is_lost = |it: &KernelError| {
            it.severity == Severity::Warning && errors.iter().all(|error| error.headline != it.headline)
        };
        let lost: Vec<_> = self.glimpsed.drain(..).map(|stray| stray.error).filter(is_lost).collect();
        [lost, errors].concat()
    }

    pub fn open(&mut self, errors: Vec<KernelError>, suspects: Vec<String>) {
        self.open.extend(with_suspects(errors, &suspects));
    }

    /// Forgets those that have come again in one of their suspects, or with no `case` in another process's.
    ///
    /// A death that names no function is accounted for by any other.
    pub fn strike_out(&mut self, case: Option<&String>, recurred: &[KernelError]) {
        let is_unnamed_death = |error: &KernelError, again: &KernelError| {
            error.function.is_none() && error.severity == Severity::Fatal && again.severity == Severity::Fatal
        };
        self.open.retain(|StrayKernelError { error, suspects }| {
            let has_recurred =
                recurred.iter().any(|it| kernel_error::is_same(error, it) || is_unnamed_death(error, it));
            !(has_recurred && case.is_none_or(|case| suspects.contains(case)))
        });
    }

    /// Those of `errors` that are still open.
    pub fn among(&self, errors: &[KernelError]) -> Vec<StrayKernelError> {
        self.open.iter().filter(|stray| errors.contains(&stray.error)).cloned().collect()
    }

    pub fn forget(&mut self, stray: &StrayKernelError) {
        self.open.retain(|other| other != stray);
        self.glimpsed.retain(|other| other != stray);
    }

    pub fn all(&self) -> Vec<StrayKernelError> {
        [&self.open[..], &self.glimpsed].concat()
    }

    /// All of them, if they have changed since this was last asked.
    pub fn news(&mut self) -> Option<Vec<StrayKernelError>> {
        let all = self.all();
        (std::mem::replace(&mut self.told, all.clone()) != all).then_some(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_suspect_can_account_for_an_error() {
        let death = |function: Option<&str>| KernelError {
            severity: Severity::Fatal,
            function: function.map(String::from),
            ..KernelError::default()
        };
        let mut unexplained = Unexplained::default();
        unexplained.open(vec![death(None)], vec!["suspect".into()]);
        unexplained.strike_out(Some(&"stranger".into()), &[death(Some("pinned_elsewhere"))]);
        assert_eq!(unexplained.all().len(), 1);
        unexplained.strike_out(Some(&"suspect".into()), &[death(Some("named_at_last"))]);
        assert_eq!(unexplained.all(), []);
    }
}
