//! An executor that is there when it is needed: a guest is booted again after its kernel has been harmed.

use std::time::Duration;

use introspection::DeviceFlags;
use report::{KernelError, Severity};

use super::link::{Break, Link, Venue};
use crate::wire::{Event, Order, Site};
use crate::{Error, RunOptions, Setting, kernel_error};

const PROBE_DEADLINE: Duration = Duration::from_secs(90);

pub struct Session {
    venue: Venue,
    flags: DeviceFlags,
    probe_deadline: Duration,
    keep_all_output: bool,
    setting: Option<Setting>,
    link: Option<Link>,
    /// How a guest went down, until [`settle`](Self::settle) hands that over.
    death: Vec<KernelError>,
}

impl Session {
    pub fn new(venue: Venue, options: &RunOptions) -> Self {
        Self {
            venue,
            flags: options.device.clone(),
            probe_deadline: PROBE_DEADLINE.mul_f64(options.timeout_scale().max(1.0)),
            keep_all_output: options.shows_everything(),
            setting: None,
            link: None,
            death: Vec::new(),
        }
    }

    /// Starts the executor and has it choose the device.
    pub fn open(&mut self) -> Result<Site, Error> {
        let link = self.link.insert(self.venue.connect()?);
        link.send(&Order::Probe { flags: self.flags.clone(), deadline: self.probe_deadline });
        loop {
            match link.next() {
                Ok(Event::Probed(site)) => return site.map(|site| *site).map_err(Error::Device),
                Ok(_) => {}
                Err(Break::Halt(error)) => return Err(error),
                Err(Break::Lost(errors)) => {
                    return Err(Error::MachineLost(errors.into_iter().map(|it| it.log).collect()));
                }
            }
        }
    }

    pub fn brief(&mut self, setting: Setting) {
        if let Some(link) = &mut self.link {
            link.send(&Order::Brief { setting: Box::new(setting.clone()), keep_all_output: self.keep_all_output });
        }
        self.setting = Some(setting);
    }

    /// Whether [`link`](Self::link) would have to boot a guest.
    pub fn is_down(&self) -> bool {
        self.link.is_none()
    }

    pub fn link(&mut self) -> Result<&mut Link, Error> {
        if self.is_down() {
            // A new guest may have new addresses.
            let target = self.open()?.target;
            let setting = self.setting.take().expect("cases run only after a briefing");
            self.brief(Setting { target, ..setting });
        }
        Ok(self.link.as_mut().expect("it was opened above"))
    }

    /// The next event, or `None` if the guest has gone down.
    pub fn next(&mut self) -> Result<Option<Event>, Error> {
        match self.link.as_mut().map(Link::next).transpose() {
            Ok(event) => Ok(event),
            Err(Break::Halt(error)) => Err(error),
            Err(Break::Lost(errors)) => {
                (self.link, self.death) = (None, errors);
                Ok(None)
            }
        }
    }

    /// With no case running, ends the workers and collects the kernel's errors since the last time.
    pub fn settle(&mut self, wait: Duration) -> Result<Vec<KernelError>, Error> {
        if let Some(link) = &mut self.link {
            link.send(&Order::Settle(wait));
        }
        while let Some(event) = self.next()? {
            let Event::Settled(aftermath) = event else { continue };
            let errors = kernel_error::find_all(&aftermath.log);
            if self.venue.is_guest() && (aftermath.muted || errors.iter().any(|it| it.severity == Severity::Fatal)) {
                self.link = None;
            }
            return Ok(errors);
        }
        Ok(std::mem::take(&mut self.death))
    }
}
