//! Results on disk as they come, one JSON object a line, so that a run outlives its machine.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::file::{self, Error};
use crate::{CaseResult, Report, StrayKernelError};

const NAME: &str = "journal.jsonl";

/// A line of the journal, after the first, which is the report as it stood when the run began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Entry {
    Started(String),
    /// The case began with no other beside it.
    StartedAlone(String),
    /// A later result for the same case replaces this one.
    Finished(Box<CaseResult>),
    Stray(StrayKernelError),
    /// The machine is alive, and nothing runs on it.
    Idle,
}

/// A journal that is being written.
pub struct Journal {
    file: File,
    path: PathBuf,
}

impl Journal {
    /// Begins a journal in `folder` from `report`, in place of any earlier run's files.
    pub fn begin(folder: &Path, report: &Report) -> Result<Self, Error> {
        let path = folder.join(NAME);
        let partial = path.with_added_extension("partial");
        let begin = || {
            let mut file = File::create(&partial)?;
            write_line(&mut file, report)?;
            file.sync_data()?;
            fs::rename(&partial, &path)?;
            Ok(file)
        };
        let file = begin().map_err(|cause| Error::Write { path: path.clone(), cause })?;
        Report::remove(folder);
        // Not every file system can sync a folder.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        Ok(Self { file, path })
    }

    pub fn append(&mut self, entry: &Entry) -> Result<(), Error> {
        write_line(&mut self.file, entry).map_err(|cause| Error::Write { path: self.path.clone(), cause })
    }

    /// Waits until the entries would survive a loss of power.
    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().map_err(|cause| Error::Write { path: self.path.clone(), cause })
    }
}

fn write_line(file: &mut File, value: &impl Serialize) -> io::Result<()> {
    file.write_all((serde_json::to_string(value)? + "\n").as_bytes())
}

/// What a journal tells of a run.
#[derive(Debug)]
pub struct Recovered {
    /// The run, with the cases that it finished.
    pub report: Report,
    /// The cases that had begun and not ended.
    pub in_flight: BTreeSet<String>,
    /// Whether the case in flight had the machine to itself.
    pub was_alone: bool,
}

impl Recovered {
    /// Reads the journal in `folder`.
    pub fn load(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(NAME);
        if !path.exists() {
            return Err(Error::NoJournal { path });
        }
        let bytes = file::read(&path)?;
        // A dying machine tears the last line, or leaves zeros where data never reached the disk.
        let intact = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
        let mut lines = intact.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        let report = file::parse_versioned(&path, lines.next().unwrap_or_default())?;
        let mut recovered = Self { report, in_flight: BTreeSet::new(), was_alone: false };
        for line in lines.filter(|line| !line.trim_ascii().is_empty()) {
            recovered.apply(file::parse(&path, line)?);
        }
        let mut seen = BTreeSet::new();
        recovered.report.cases.reverse();
        recovered.report.cases.retain(|case| seen.insert(case.name.clone()));
        Ok(recovered)
    }

    fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Started(name) => {
                self.in_flight.insert(name);
                self.was_alone = false;
            }
            Entry::StartedAlone(name) => (self.in_flight, self.was_alone) = ([name].into(), true),
            Entry::Finished(case) => {
                self.in_flight.remove(&case.name);
                self.report.cases.push(*case);
            }
            Entry::Stray(error) => self.report.stray_kernel_errors.push(error),
            Entry::Idle => self.in_flight.clear(),
        }
    }
}
