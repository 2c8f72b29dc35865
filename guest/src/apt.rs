//! Gets at the contents of Debian packages without installing them, and without root.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Doing, Error};
use crate::{cache, tool};

pub fn query(arguments: &[&str]) -> Result<String, Error> {
    let mut command = tool::APT_CACHE.command().map_err(|_| Error::NoApt)?;
    Ok(String::from_utf8_lossy(&tool::output(command.args(arguments))?).into_owned())
}

/// A folder in the cache with the files of a package and of all that installing it would bring along.
///
/// It is for a server that guests run and that the host should not: installing one would start it.
pub fn unpacked_package(package: &str) -> Result<PathBuf, Error> {
    cache::entry(package, |scratch, entry| {
        let mut simulation = tool::APT_GET.command()?;
        simulation.args(["--simulate", "install", "--reinstall", "--no-install-recommends", package]);
        let plan = tool::output(&mut simulation).map_err(|error| Error::Download(error.into()))?;
        let plan = String::from_utf8_lossy(&plan);
        let packages = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        let tree = download(&packages.map(str::to_owned).collect::<Vec<_>>(), scratch)?;
        fs::rename(tree, entry).doing_to("create", entry)
    })
}

/// Downloads packages into `scratch`, and returns the folder there that holds their files.
pub fn download(packages: &[String], scratch: &Path) -> Result<PathBuf, Error> {
    eprintln!("Downloading {} for the guest (once; it is not installed)", packages.join(" "));
    let mut download = tool::APT_GET.command()?;
    download.arg("download").args(packages).current_dir(scratch);
    tool::output(&mut download).map_err(|error| Error::Download(error.into()))?;

    let tree = scratch.join("unpacked");
    for entry in fs::read_dir(scratch).doing_to("list", scratch)? {
        let path = entry.doing_to("list", scratch)?.path();
        if path.extension().is_some_and(|extension| extension == "deb") {
            unpack(&path, &tree)?;
        }
    }
    Ok(tree)
}

pub fn unpack(package: &Path, into: &Path) -> Result<(), Error> {
    tool::output(tool::DPKG_DEB.command()?.arg("--extract").arg(Path::new(".").join(package)).arg(into)).map(drop)
}
