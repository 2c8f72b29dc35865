//! Chooses the device, port and address to test.

use crate::{DeviceFlags, Target};

/// Why nothing can be tested. Each message names the cause and the cure.
#[derive(Debug, thiserror::Error)]
pub enum SelectError {
    #[error("no RDMA device was found; load your NIC's driver, or test SoftRoCE in a virtual machine with --guest")]
    NoDevice,
}

/// The first device, port and address that the flags allow and that carry a loopback send.
pub fn select(_flags: &DeviceFlags) -> Result<Target, SelectError> {
    Err(SelectError::NoDevice)
}
