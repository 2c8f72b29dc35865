//! A run with `--replay` is green only if that file was run.

use std::fs::File;
use std::path::{Path, PathBuf};

use report::{Report, Verdict};

use super::nextest;
use crate::Error;
use crate::registry::{Case, REPLAY_CHECKS, catalogue};

/// The absolute path of a replay file that can be read, which holds in a guest too.
pub fn usable(path: &Path) -> Result<PathBuf, Error> {
    let checked = File::open(path).and_then(|_| REPLAY_CHECKS.iter().try_for_each(|check| check(path)));
    let absolute = checked.and_then(|()| path.canonicalize());
    absolute.map_err(|cause| Error::UnusablePath { flag: "--replay", path: path.into(), cause })
}

pub fn check_is_used(selected: &[&Case]) -> Result<(), Error> {
    // nextest gives the variable to every case.
    if nextest::is_driving() || selected.iter().any(|case| case.declaration.replays) {
        return Ok(());
    }
    let fit = catalogue().iter().find(|case| case.declaration.replays);
    Err(Error::ReplayUnused(fit.map_or("a case that does", |case| &case.name).into()))
}

/// The error, if every case that would have run the file was skipped.
pub fn skipped(selected: &[&Case], report: &Report) -> Option<Error> {
    let replays = |name: &str| selected.iter().any(|case| case.declaration.replays && case.name == name);
    let results: Vec<_> = report.cases.iter().filter(|case| replays(&case.name)).collect();
    let first = results.first().filter(|_| results.iter().all(|case| case.verdict == Verdict::Skip))?;
    Some(Error::ReplaySkipped(first.message.clone()))
}
