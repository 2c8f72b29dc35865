use super::{NICS, Nic};

/// Any NIC without a profile of its own: it is held to the specification and to what it advertises.
pub(super) struct Generic;

#[linkme::distributed_slice(NICS)]
static GENERIC: &dyn Nic = &Generic;

impl Nic for Generic {
    fn name(&self) -> &'static str {
        "generic"
    }
}
