//! Finds a QEMU that works: the host's, or else one in the cache.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crate::error::Error;
use crate::tool::{self, Program};

/// A trial takes some 50 ms.
const TRIAL_DEADLINE: Duration = Duration::from_secs(20);

/// A QEMU that has shown that it has the machine, the firmware and the devices that a guest needs.
pub struct Qemu(Program);

impl Qemu {
    pub fn obtain() -> Result<Self, Error> {
        let own = tool::QEMU.installed().map(|path| Self(path.into()).tried());
        match own {
            Ok(Ok(qemu)) => Ok(qemu),
            Ok(Err(why)) if tool::APT_GET.installed().is_err() => Err(Error::QemuUnfit(why)),
            _ => {
                if let Ok(Err(why)) = own {
                    eprintln!("This machine's QEMU cannot start a guest, so another is used: {why}");
                }
                Self(tool::QEMU.unpacked()?).tried().map_err(Error::QemuUnfit)
            }
        }
    }

    /// The command for a PC with no devices.
    pub fn bare_machine(&self) -> Command {
        let mut qemu = self.0.command();
        if let Some(root) = &self.0.root {
            qemu.env("QEMU_MODULE_DIR", root.join(tool::LIBRARY_FOLDERS[0]).join("qemu"));
            qemu.arg("-L").arg(root.join("usr/share/qemu")).arg("-L").arg(root.join("usr/share/seabios"));
            // `ps` would show the loader's name.
            qemu.args(["-name", "verbcheck,process=qemu-system-x86"]);
        }
        qemu.args([
            "-nodefaults",
            "-no-user-config",
            "-display",
            "none",
            "-nic",
            "none",
            "-no-reboot",
            "-machine",
            "pc",
        ]);
        qemu
    }

    /// Such as `7.2.22 (Debian 1:7.2+dfsg-7)`.
    pub fn version(&self) -> Option<String> {
        let text = tool::text(self.0.command().arg("--version")).ok()?;
        Some(text.lines().next()?.split_once("version ")?.1.to_owned())
    }

    /// The error is what QEMU said.
    fn tried(self) -> Result<Self, String> {
        self.trial().unwrap_or_else(|cause| Some(cause.to_string())).map_or(Ok(self), Err)
    }

    /// Builds a machine and quits before it runs. Gives the complaint, if that fails.
    fn trial(&self) -> io::Result<Option<String>> {
        let mut command = self.bare_machine();
        command.args(["-accel", "tcg", "-m", "16", "-S", "-monitor", "stdio", "-device", "virtio-serial-pci"]);
        command.arg("-virtfs").arg(super::export(Path::new("/"), "host,readonly=on"));
        let mut qemu = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        // Fails if QEMU has given up already, which its status will tell.
        qemu.stdin.as_ref().map(|mut monitor| writeln!(monitor, "quit"));
        let start = Instant::now();
        while qemu.try_wait()?.is_none() {
            if start.elapsed() > TRIAL_DEADLINE {
                qemu.kill().and_then(|()| qemu.wait())?;
                return Ok(Some(format!("it did not answer within {} s", TRIAL_DEADLINE.as_secs())));
            }
            thread::sleep(Duration::from_millis(5));
        }
        let (status, mut complaint) = (qemu.wait()?, String::new());
        if status.success() {
            return Ok(None);
        }
        qemu.stderr.take().map_or(Ok(0), |mut stderr| stderr.read_to_string(&mut complaint))?;
        Ok(Some(format!("{} ({status})", complaint.trim())))
    }
}
