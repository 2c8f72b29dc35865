//! The file in which a program is kept for `--replay`.

use std::io::Read;

use serde::Deserialize;

use crate::Step;

const FORMAT: u64 = 1;
const MAX_BYTES: u64 = 1 << 20;

/// A stored program.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Replay {
    /// The `--seed` that led to it.
    pub seed: u64,
    /// The path MTU that it ran with.
    pub mtu: u32,
    pub steps: Vec<Step>,
}

/// Why a file cannot be replayed.
#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("it cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("it is larger than 1 MiB; give the file that a failed walk saved")]
    TooLarge,
    #[error("it is not a replay file ({0}); give the file that a failed walk saved")]
    Malformed(#[from] serde_json::Error),
    #[error("it has format {0}, and this verbcheck reads format {FORMAT}; use the release that wrote it")]
    OtherFormat(u64),
    #[error("it has no steps; give the file that a failed walk saved")]
    Empty,
}

impl Replay {
    /// JSON with a step on each line, so that steps are easy to delete by hand.
    pub fn to_text(&self) -> String {
        let line = |step| serde_json::to_string(step).expect("steps hold nothing that JSON lacks");
        let steps = self.steps.iter().map(line).collect::<Vec<_>>().join(",\n  ");
        format!(
            "{{\"format\": {FORMAT}, \"seed\": {}, \"mtu\": {}, \"steps\": [\n  {steps}\n]}}\n",
            self.seed, self.mtu
        )
    }

    pub fn read(file: impl Read) -> Result<Self, ReplayError> {
        #[derive(Deserialize)]
        struct Heading {
            format: u64,
        }

        let mut bytes = Vec::new();
        if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(ReplayError::TooLarge);
        }
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let Heading { format } = serde_json::from_slice(text)?;
        if format != FORMAT {
            return Err(ReplayError::OtherFormat(format));
        }
        Some(serde_json::from_slice::<Self>(text)?).filter(|replay| !replay.steps.is_empty()).ok_or(ReplayError::Empty)
    }
}
