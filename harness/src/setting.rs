//! What a case may know about the run.

use std::path::PathBuf;
use std::time::Duration;

use introspection::{Profile, Target};
use once_cell::sync::OnceCell;
use report::Tier;
use serde::{Deserialize, Serialize};

/// The device under test and the user's choices.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setting {
    pub target: Target,
    pub profile: Profile,
    pub seed: u64,
    pub tier: Tier,
    /// How long cases that soak should keep going.
    pub soak: Option<Duration>,
    /// A saved sequence to run instead of generated ones.
    pub replay: Option<PathBuf>,
    pub timeout_scale: f64,
    /// A writable folder for files that belong with the report.
    pub report_dir: Option<PathBuf>,
    /// The machine may be harmed: it is a guest of ours, or the user gave `--unsafe`.
    pub disposable: bool,
}

pub(crate) static SETTING: OnceCell<Setting> = OnceCell::new();

/// The setting of the running case.
pub fn setting() -> &'static Setting {
    SETTING.get().expect("only a running case has a setting")
}
