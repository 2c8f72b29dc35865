//! The host's programs that a guest is built with.

use std::path::PathBuf;
use std::process::Command;

use crate::error::{Doing, Error};

/// A program, and the Debian package that has it.
#[derive(Clone, Copy)]
pub struct Tool {
    program: &'static str,
    package: &'static str,
}

pub const APT_CACHE: Tool = Tool { program: "apt-cache", package: "apt" };
pub const APT_GET: Tool = Tool { program: "apt-get", package: "apt" };
pub const BUSYBOX: Tool = Tool { program: "busybox", package: "busybox-static" };
pub const DPKG_DEB: Tool = Tool { program: "dpkg-deb", package: "dpkg" };
pub const GZIP: Tool = Tool { program: "gzip", package: "gzip" };
pub const QEMU: Tool = Tool { program: "qemu-system-x86_64", package: "qemu-system-x86" };
pub const RDMA: Tool = Tool { program: "rdma", package: "iproute2" };
pub const SETPRIV: Tool = Tool { program: "setpriv", package: "util-linux" };
pub const XZ: Tool = Tool { program: "xz", package: "xz-utils" };
pub const ZSTD: Tool = Tool { program: "zstd", package: "zstd" };

impl Tool {
    pub fn path(self) -> Result<PathBuf, Error> {
        // An ordinary user's PATH may lack sbin, where some distributions keep `rdma`.
        which::which(self.program)
            .or_else(|_| which::which_in(self.program, Some("/usr/sbin:/sbin"), "/"))
            .map_err(|_| Error::MissingTool { program: self.program, package: self.package })
    }

    pub fn command(self) -> Result<Command, Error> {
        let mut command = Command::new(self.path()?);
        command.env("LC_ALL", "C");
        Ok(command)
    }
}

/// Runs a command to its end and returns its standard output.
pub fn output(command: &mut Command) -> Result<Vec<u8>, Error> {
    let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
    let shown = words.join(" ".as_ref()).to_string_lossy().into_owned();
    tracing::debug!("running {shown}");
    let output = command.output().doing(&format!("run `{shown}`"))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(Error::ToolFailed { command: shown, output: String::from_utf8_lossy(&output.stderr).trim().to_owned() })
    }
}
