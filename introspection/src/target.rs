//! The device, port and address under test.

use serde::{Deserialize, Serialize};

use crate::{DeviceIds, Features, Versions};

/// Everything that a worker needs to know to reach the NIC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// The device's name.
    pub device: String,
    /// What kind of NIC it is.
    pub ids: DeviceIds,
    /// The port, counted from 1.
    pub port: u8,
    /// What was detected. Gates also ask the profile: see [`Profile::gate`](crate::Profile::gate).
    pub features: Features,
    /// How many bytes this user may register; `None` if there is no limit.
    pub memlock: Option<u64>,
    /// The software under test.
    pub versions: Versions,
}

impl Target {
    /// The choices and versions as (label, value), for the top of a run and for reports.
    pub fn summary(&self) -> Vec<(&'static str, String)> {
        vec![("device", format!("{} ({})", self.device, self.ids)), ("port", self.port.to_string())]
    }
}
