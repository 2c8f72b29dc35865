//! What a profile says about one case, on the versions under test.

use super::entries::Entry;
use super::{Behaviour, Deviation, Exclusion, Layer};
use crate::Versions;
use crate::versions::is_in_series;

/// How far an entry holds on the versions under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// It is limited to other versions, and these were measured without it.
    Excluded,
    /// It is limited to some versions, and these were never measured.
    Possible,
    /// It held on every version measured, but these were not among them.
    Likely,
    /// It was seen on these versions, or the profile claims no measurements and the entry covers them.
    Certain,
}

impl Standing {
    fn on(version: &str, limited_to: &[String], measured: &[String]) -> Self {
        let is_among = |series: &[String]| series.iter().any(|series| is_in_series(version, series));
        let was_measured = measured.is_empty() || is_among(measured);
        match (was_measured, limited_to.is_empty()) {
            _ if is_among(limited_to) => Self::Certain,
            (true, true) => Self::Certain,
            (true, false) => Self::Excluded,
            (false, true) => Self::Likely,
            (false, false) => Self::Possible,
        }
    }
}

/// The entries that apply to one case. Get it from [`Profile::for_case`](super::Profile::for_case).
#[derive(Debug, Default)]
pub struct CaseProfile<'a> {
    deviations: Vec<(&'a Deviation, Standing)>,
    behaviours: Vec<(&'a Behaviour, Standing)>,
    skips: Vec<(&'a Exclusion, Standing)>,
    unsafe_entries: Vec<(&'a Exclusion, Standing)>,
}

impl<'a> CaseProfile<'a> {
    pub(super) fn new(layers: &'a [Layer], case: &str, versions: &Versions) -> Self {
        let mut found = Self::default();
        for layer in layers {
            found.deviations.extend(applying(&layer.0.deviations, layer, case, versions));
            found.behaviours.extend(applying(&layer.0.behaviours, layer, case, versions));
            found.skips.extend(applying(&layer.0.skips, layer, case, versions));
            found.unsafe_entries.extend(applying(&layer.0.unsafe_cases, layer, case, versions));
        }
        found
    }

    /// Why the case does not run on this NIC, if it does not.
    pub fn skip_reason(&self) -> Option<String> {
        self.skips.first().map(|(skip, _)| skip.reason())
    }

    /// Why the case may harm a machine with this NIC, if it may.
    pub fn unsafe_reason(&self) -> Option<String> {
        self.unsafe_entries.first().map(|(entry, _)| entry.reason())
    }

    /// Whether the case needs `--unsafe` in a disposable guest too.
    pub fn is_unsafe_even_in_guest(&self) -> bool {
        self.unsafe_entries.iter().any(|(entry, _)| entry.even_in_guest)
    }

    /// The deviations that may show in this case.
    pub fn deviations(&self) -> impl Iterator<Item = &'a Deviation> {
        self.deviations.iter().map(|&(deviation, _)| deviation)
    }

    /// The deviations that should show in this case: if it passes, they were fixed.
    pub fn demanded_deviations(&self) -> impl Iterator<Item = &'a Deviation> {
        let certain = self.deviations.iter().filter(|(_, standing)| *standing == Standing::Certain);
        certain.map(|&(deviation, _)| deviation).filter(|deviation| !deviation.racy)
    }

    /// The deviation that has this failed check as a symptom.
    pub fn explain_check(&self, label: &str, expected: &str, observed: &str) -> Option<&'a Deviation> {
        self.deviations().find(|it| it.symptoms.iter().any(|symptom| symptom.matches(label, expected, observed)))
    }

    /// The deviation that pins a kernel WARNING or oops in `function`.
    pub fn explain_kernel_error(&self, function: &str) -> Option<&'a Deviation> {
        self.deviations().find(|deviation| deviation.kernel_error.as_deref() == Some(function))
    }

    /// The result that this NIC gives at the open check `label`, if the profile says. Compare with `is.contains`.
    pub fn behaviour(&self, label: &str) -> Option<&'a Behaviour> {
        let mut enforced = self.behaviours.iter().filter(|(_, standing)| *standing >= Standing::Likely);
        enforced.find(|(behaviour, _)| behaviour.check.matches(label)).map(|&(behaviour, _)| behaviour)
    }
}

fn applying<'a, E: Entry>(
    entries: &'a [E],
    Layer(file): &Layer,
    case: &str,
    versions: &Versions,
) -> impl Iterator<Item = (&'a E, Standing)> {
    let about_case = entries.iter().filter(move |entry| entry.scope().cases.iter().any(|it| it.matches(case)));
    about_case.filter_map(move |entry| {
        let kernel = Standing::on(&versions.kernel, entry.scope().kernels, &file.measured_kernels);
        let library = Standing::on(&versions.rdma_core, entry.scope().rdma_core, &file.measured_rdma_core);
        Some((entry, kernel.min(library))).filter(|&(_, standing)| standing != Standing::Excluded)
    })
}
