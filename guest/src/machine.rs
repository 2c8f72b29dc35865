use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use crate::error::{Doing, Error};
use crate::kernel::{Kernel, Placement};
use crate::qemu::{self, Accelerator, Attachments};
use crate::rack::Seat;
use crate::streams::EndMarker;
use crate::{Config, Guest, Streams, busybox, initramfs, rdma_core, tool};

/// Everything that a guest boots from.
pub struct Machine {
    config: Config,
    qemu: PathBuf,
    accelerator: Accelerator,
    busybox: Vec<u8>,
    kernel: Kernel,
    environment: Vec<(OsString, OsString)>,
}

impl Machine {
    /// Checks the host and obtains the kernel, which is downloaded the first time.
    pub fn prepare(config: Config) -> Result<Self, Error> {
        Self::prepare_for(Placement::Alone, config)
    }

    pub(crate) fn prepare_for(placement: Placement, mut config: Config) -> Result<Self, Error> {
        if !cfg!(target_arch = "x86_64") {
            return Err(Error::UnsupportedHost);
        }
        let qemu = tool::QEMU.path()?;
        let busybox = busybox::obtain()?;
        for share in &mut config.shares {
            *share = share.canonicalize().doing_to("share", share)?;
        }
        // A share is mounted after any that contains it.
        config.shares.sort();
        config.shares.dedup();
        let environment = config.software.rdma_core.as_deref().map(rdma_core::environment).transpose()?;
        let kernel = Kernel::obtain(&config.software, placement)?;
        let accelerator = Accelerator::detect();
        Ok(Self { config, qemu, accelerator, busybox, kernel, environment: environment.unwrap_or_default() })
    }

    /// The kernel's release, as `uname -r` prints it in the guest.
    pub fn kernel_release(&self) -> &str {
        &self.kernel.release
    }

    pub fn accelerator(&self) -> Accelerator {
        self.accelerator
    }

    /// Boots a fresh guest, and returns once its device is up and `command` is starting.
    ///
    /// The program, arguments, folder and variables set on `command` are used. Of this process's own environment it
    /// gets only `PATH` and `HOME`. [`crate::DISPOSABLE`] is set unless `command` removes it.
    pub fn start(&self, command: &Command) -> Result<(Guest, Streams), Error> {
        self.start_at(None, command)
    }

    pub(crate) fn start_at(&self, seat: Option<Seat>, command: &Command) -> Result<(Guest, Streams), Error> {
        let settings = initramfs::settings(&self.config, seat.as_ref(), &self.environment, command)?;
        let initramfs = initramfs::pack(&self.busybox, &self.kernel.modules, &settings).doing("write the initramfs")?;
        let pair = || UnixStream::pair().doing("create a socket");
        let (console, stdin, stdout, stderr, control) = (pair()?, pair()?, pair()?, pair()?, pair()?);

        let ports = [&stdin.1, &stdout.1, &stderr.1, &control.1];
        let nics = seat.as_ref().map_or(&[][..], |seat| &seat.nics);
        let attached =
            Attachments { kernel: &self.kernel.image, initramfs: &initramfs, console: &console.1, ports, nics };
        let mut qemu = qemu::command(&self.qemu, &self.config, self.accelerator, &attached);
        // QEMU's own complaints belong with the kernel's.
        qemu.stderr(OwnedFd::from(console.1.try_clone().doing("create a socket")?));
        let guest = Guest::spawn(qemu, console.0, stdin.0.try_clone().doing("create a socket")?)?;
        // With QEMU holding the only copies, its death closes every stream.
        drop((console.1, stdin.1, stdout.1, stderr.1, control.1, seat));

        let marker = EndMarker::new();
        guest.await_boot(control.0, marker.clone())?;
        Ok((guest, Streams::new(stdin.0, stdout.0, stderr.0, &marker)))
    }
}
