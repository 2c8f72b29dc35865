//! The kernel packages of Debian and Ubuntu.

use std::collections::BTreeSet;

use crate::{Error, apt};

/// The packages that depend on the distribution's own kernel.
const META_PACKAGES: [&str; 2] = ["linux-image-amd64", "linux-image-generic"];

/// What a kernel may be split into. Ubuntu keeps rxe in `linux-modules-extra`.
const PARTS: [&str; 4] = ["linux-image-", "linux-binary-", "linux-modules-", "linux-modules-extra-"];

/// The names of the `linux-*` packages that apt knows.
pub struct Offer(BTreeSet<String>);

impl Offer {
    pub fn query() -> Result<Self, Error> {
        Ok(Self(apt::query(&["pkgnames", "linux-"])?.lines().map(str::to_owned).collect()))
    }

    /// The release (as `uname -r` prints it) that the distribution installs by default.
    pub fn default_release(&self) -> Result<String, Error> {
        let not_offered = || self.not_offered("of its own");
        let meta = META_PACKAGES.into_iter().find(|name| self.0.contains(*name)).ok_or_else(not_offered)?;
        let dependencies = apt::query(&["depends", meta])?;
        let release = dependencies.lines().find_map(|line| plain_release(line.trim().strip_prefix("Depends: ")?));
        release.map(str::to_owned).ok_or_else(not_offered)
    }

    pub fn newest_release(&self, series: &str) -> Result<String, Error> {
        let releases = self.releases().filter(|release| series_of(release) == series);
        releases.max_by_key(|release| numbers(release)).map(str::to_owned).ok_or_else(|| self.not_offered(series))
    }

    pub fn packages(&self, release: &str) -> Vec<String> {
        PARTS.iter().map(|part| format!("{part}{release}")).filter(|name| self.0.contains(name)).collect()
    }

    fn releases(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|name| plain_release(name))
    }

    fn not_offered(&self, wanted: &str) -> Error {
        let mut series: Vec<_> = self.releases().map(series_of).collect();
        series.sort_by_key(|series| numbers(series));
        series.dedup();
        let offered = if series.is_empty() { "none".to_owned() } else { series.join(", ") };
        Error::KernelNotOffered { wanted: wanted.to_owned(), offered }
    }
}

/// The release in the name of a general-purpose kernel package: not a cloud, real-time, debug or meta package.
fn plain_release(package: &str) -> Option<&str> {
    let release = package.strip_prefix("linux-image-")?;
    let version = release.strip_suffix("-amd64").or_else(|| release.strip_suffix("-generic"))?;
    let is_plain = version.split('-').all(|part| part.starts_with(|first: char| first.is_ascii_digit()));
    (is_plain && numbers(version).len() >= 3).then_some(release)
}

fn series_of(release: &str) -> String {
    release.split('.').take(2).collect::<Vec<_>>().join(".")
}

fn numbers(version: &str) -> Vec<u64> {
    version.split(|character: char| !character.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offer(names: &str) -> Offer {
        Offer(names.split_whitespace().map(str::to_owned).collect())
    }

    #[test]
    fn picks_debians_newest_general_purpose_kernel() {
        let debian = offer(
            "linux-image-amd64 linux-image-6.1.0-9-amd64 linux-image-6.1.0-59-amd64 linux-image-6.1.0-60-cloud-amd64
             linux-image-6.1.0-60-rt-amd64 linux-image-6.1.0-60-amd64-dbg linux-image-6.12-amd64
             linux-image-6.12.95+deb12-amd64 linux-image-6.12.122+deb12-amd64",
        );
        assert_eq!(debian.newest_release("6.1").unwrap(), "6.1.0-59-amd64");
        assert_eq!(debian.newest_release("6.12").unwrap(), "6.12.122+deb12-amd64");
        assert!(debian.newest_release("5.4").unwrap_err().to_string().contains("no Linux 5.4 (it offers: 6.1, 6.12)"));
    }

    #[test]
    fn takes_ubuntus_extra_modules() {
        let ubuntu = offer(
            "linux-image-generic linux-image-6.8.0-45-generic linux-image-unsigned-6.8.0-47-generic
             linux-image-6.8.0-1014-azure linux-modules-6.8.0-45-generic linux-modules-extra-6.8.0-45-generic",
        );
        assert_eq!(
            ubuntu.packages(&ubuntu.newest_release("6.8").unwrap()),
            ["linux-image-6.8.0-45-generic", "linux-modules-6.8.0-45-generic", "linux-modules-extra-6.8.0-45-generic"]
        );
    }
}
