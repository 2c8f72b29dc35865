//! Installing with apt, without ever touching a vendor's RDMA libraries.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use nix::unistd::geteuid;

use super::needs::Need;
use crate::process::{read, run};

const INSTALL: [&str; 4] = ["install", "--yes", "--no-install-recommends", "--no-remove"];

pub fn is_present() -> bool {
    which::which("apt-get").is_ok()
}

pub fn installed_version(package: &str) -> Option<String> {
    let format = "--showformat=${db:Status-Status} ${Version}\n";
    let listing = read(Command::new("dpkg-query").args(["--show", format, package])).ok()?;
    listing.lines().find_map(|line| line.strip_prefix("installed ")).map(str::to_owned)
}

pub fn install(missing: &[Need]) -> Result<()> {
    let has_ofed = has_vendor_ofed();
    let (vendors, wanted): (Vec<&Need>, Vec<&Need>) =
        missing.iter().partition(|need| has_ofed && is_rdma(need.package));
    for need in vendors {
        eprintln!("warning: not installing {need} over the vendor's OFED: take it from the vendor's packages");
    }
    if !wanted.is_empty() {
        eprintln!("Installing what is missing:");
        wanted.iter().for_each(|need| eprintln!("  {need}"));
    }
    // A guest's kernel is downloaded through the same lists.
    if !wanted.is_empty() || !has_package_lists() {
        // One broken third-party source fails the update, and need not fail the installation.
        run(apt_get_as_root(missing)?.arg("update")).unwrap_or_else(|error| eprintln!("warning: {error}"));
    }
    if wanted.is_empty() {
        return Ok(());
    }

    let packages: Vec<_> = wanted.iter().map(|need| need.package).collect();
    if has_ofed {
        let plan = read(Command::new("apt-get").arg("--simulate").args(INSTALL).args(&packages))?;
        let touched = rdma_packages_in(&plan).join(" ");
        ensure!(
            touched.is_empty(),
            "installing {} would put the distribution's {touched} over the vendor's OFED, so nothing was installed: \
             take those from the vendor's packages first",
            packages.join(" "),
        );
    }
    run(apt_get_as_root(missing)?.args(INSTALL).args(packages))
}

fn apt_get_as_root(missing: &[Need]) -> Result<Command> {
    let mut command = Command::new(if geteuid().is_root() { "env" } else { "sudo" });
    let packages: String = missing.iter().flat_map(|need| [" ", need.package]).collect();
    ensure!(
        which::which(command.get_program()).is_ok(),
        "there is no sudo here. As root, run: apt-get update && apt-get install{packages}"
    );
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]);
    Ok(command)
}

fn has_package_lists() -> bool {
    let mut lists = Path::new("/var/lib/apt/lists").read_dir().into_iter().flatten().flatten();
    lists.any(|list| list.file_name().to_string_lossy().contains("_Packages"))
}

fn has_vendor_ofed() -> bool {
    let is_vendors = |version: String| ["mlnx", "ofed"].iter().any(|mark| version.to_lowercase().contains(mark));
    which::which("ofed_info").is_ok() || installed_version("libibverbs1").is_some_and(is_vendors)
}

/// Whether a package is built from rdma-core, which an OFED replaces.
fn is_rdma(package: &str) -> bool {
    ["ibverbs", "rdmacm", "rdma-core", "libibumad", "libibmad"].iter().any(|part| package.contains(part))
}

/// The RDMA packages that the output of `apt-get --simulate` installs, upgrades or removes.
fn rdma_packages_in(plan: &str) -> Vec<&str> {
    let changes = plan.lines().filter_map(|line| line.strip_prefix("Inst ").or_else(|| line.strip_prefix("Remv ")));
    changes.filter_map(|change| change.split(' ').next()).filter(|package| is_rdma(package)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_that_reaches_rdma_core_through_a_dependency_is_noticed() {
        let plan = "The following NEW packages will be installed:\n  libibverbs-dev\n\
                    Inst libibverbs1 [58mlnx43-1] (44.0-2 Debian:12/stable [amd64])\n\
                    Inst qemu-system-x86 (1:7.2+dfsg-7 Debian:12/stable [amd64])\n\
                    Remv librdmacm1 [58mlnx43-1]\n\
                    Conf libibverbs1 (44.0-2 Debian:12/stable [amd64])\n";
        assert_eq!(rdma_packages_in(plan), ["libibverbs1", "librdmacm1"]);
    }
}
