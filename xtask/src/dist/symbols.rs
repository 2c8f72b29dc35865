//! Holds a binary to the oldest libraries that the packages promise to run with.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::GLIBC;
use crate::process::read;

/// The oldest rdma-core, which is the first with `ibv_query_gid_table`.
pub const RDMA_CORE: &str = "32";

/// The newest symbol version that each library has in [`GLIBC`] and [`RDMA_CORE`].
const NEWEST: [(&str, &str); 3] = [("GLIBC", GLIBC), ("IBVERBS", "1.11"), ("RDMACM", "1.3")];

pub fn check(binary: &Path) -> Result<()> {
    let headers = read(Command::new("objdump").arg("--private-headers").arg(binary))?;
    let needed = needed_versions(&headers);
    ensure!(!needed.is_empty(), "objdump shows no symbol versions in {}", binary.display());
    let too_new: Vec<_> = needed.iter().copied().filter(|version| !is_old_enough(version)).collect();
    ensure!(too_new.is_empty(), "the binary needs {}, which the oldest supported libraries lack", too_new.join(", "));
    eprintln!("The binary needs only {}", needed.join(", "));
    Ok(())
}

/// The last word of each entry under `Version References:`.
fn needed_versions(headers: &str) -> Vec<&str> {
    let references = headers.split_once("Version References:").unwrap_or_default().1;
    let entries = references.lines().filter(|line| line.trim_start().starts_with("0x"));
    let mut versions: Vec<_> = entries.filter_map(|entry| entry.split_whitespace().last()).collect();
    versions.sort_unstable();
    versions.dedup();
    versions
}

fn is_old_enough(symbol_version: &str) -> bool {
    let numbers = |version: &str| version.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<u32>>>();
    let (library, version) = symbol_version.split_once('_').unwrap_or_default();
    NEWEST
        .iter()
        .any(|(known, newest)| *known == library && numbers(version).is_some_and(|v| Some(v) <= numbers(newest)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn newer_and_unknown_versions_are_refused() {
        let headers = "Dynamic Section:\n  INIT 0x0000000000005000\n\nVersion References:\n\
            \x20 required from libc.so.6:\n    0x0d696913 0x00 05 GLIBC_2.3.4\n    0x06969188 0x00 04 GLIBC_2.28\n\
            \x20   0x069691b4 0x00 03 GLIBC_2.34\n    0x00fd0e42 0x00 02 GLIBC_ABI_DT_RELR\n\
            \x20 required from libibverbs.so.1:\n    0x0a1b2c3d 0x00 06 IBVERBS_1.8\n    0x0a1b2c3e 0x00 07 IBVERBS_1.12\n";
        let refused: Vec<_> = needed_versions(headers).into_iter().filter(|version| !is_old_enough(version)).collect();
        assert_eq!(refused, ["GLIBC_2.34", "GLIBC_ABI_DT_RELR", "IBVERBS_1.12"]);
    }
}
