use std::path::PathBuf;

use crate::Software;

/// What a machine is made of.
#[derive(Clone, Debug)]
pub struct Config {
    pub software: Software,
    pub cpus: u16,
    pub memory_mib: u32,
    /// Existing host folders whose changes reach the host. Writes anywhere else vanish with the guest.
    pub shares: Vec<PathBuf>,
    /// The name of the SoftRoCE device.
    pub device_name: String,
    /// The MTU of the network interface under the device, in bytes.
    pub link_mtu: u16,
    pub user: User,
    pub memlock: Memlock,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            software: Software::default(),
            cpus: 2,
            memory_mib: 2048,
            shares: Vec::new(),
            device_name: "rxe0".to_owned(),
            link_mtu: 9000,
            user: User::Root,
            memlock: Memlock::Unlimited,
        }
    }
}

/// Who runs the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    Root,
    /// No capabilities and no kernel log. It has the host user's ids, or those of `nobody` if that user is root.
    Ordinary,
}

/// The limit on locked memory. It does not bind root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memlock {
    Unlimited,
    Kib(u64),
}
