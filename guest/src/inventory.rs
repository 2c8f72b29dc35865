//! Exactly which software a guest runs, for its report.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

/// Package versions and hashes, each by the name of what it describes, such as `module rdma_rxe`.
pub type Inventory = BTreeMap<String, String>;

/// What `sha256sum` prints for these bytes, marked as such.
pub fn fingerprint(bytes: &[u8]) -> String {
    let digits: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{digits}")
}
