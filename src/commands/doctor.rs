//! `verbcheck doctor`

use std::fmt::{self, Write};

use harness::Status;
use introspection::diagnosis::{self, Choice, DeviceListing, Diagnosis, Finding, PortListing};
use introspection::{DeviceFlags, DeviceIds};

/// List devices, prove loopback, and say what stops or slows the suite here and how to mend it
#[derive(clap::Args)]
#[command(after_help = "It changes nothing. Exit status: 0 the suite can run with these flags, 2 it cannot.")]
pub struct Doctor {
    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    device: DeviceFlags,
}

impl Doctor {
    pub fn run(self) -> anyhow::Result<Status> {
        let diagnosis = diagnosis::diagnose(&self.device, &super::profile::case_names());
        if self.json {
            super::print_json(&diagnosis)?;
        } else {
            let mut text = String::new();
            write_diagnosis(&mut text, &diagnosis)?;
            super::print(text)?;
        }
        Ok(if diagnosis.can_run { Status::AsExpected } else { Status::Untested })
    }
}

fn write_diagnosis(out: &mut impl Write, diagnosis: &Diagnosis) -> fmt::Result {
    writeln!(out, "Linux {}, rdma-core {}", diagnosis.kernel, diagnosis.rdma_core)?;
    diagnosis.devices.iter().try_for_each(|device| write_device(out, device))?;
    for Finding { severity, problem } in &diagnosis.findings {
        writeln!(out, "\n{severity}: {}\n  {}", problem.cause, problem.cure)?;
        problem.command.iter().try_for_each(|command| writeln!(out, "  $ {command}"))?;
    }
    match diagnosis.choice.as_ref().filter(|_| diagnosis.can_run) {
        Some(choice) => write_choice(out, choice),
        None => writeln!(out, "\nThe suite cannot run here."),
    }
}

fn write_device(out: &mut impl Write, device: &DeviceListing) -> fmt::Result {
    let DeviceListing { name, firmware, profile, .. } = device;
    let ids = DeviceIds { vendor: device.vendor_id, part: device.vendor_part_id };
    writeln!(out, "\n{name}: {ids}, firmware {firmware}, profile {profile}")?;
    device.ports.iter().try_for_each(|port| write_port(out, port))
}

fn write_port(out: &mut impl Write, listing: &PortListing) -> fmt::Result {
    let PortListing { port, state, link_layer, active_mtu, .. } = listing;
    write!(out, "  port {port}: {state}, {link_layer}")?;
    listing.net_device.iter().try_for_each(|name| write!(out, " on {name}"))?;
    listing.lid.iter().try_for_each(|lid| write!(out, ", LID {lid}"))?;
    writeln!(out, ", MTU {active_mtu}")?;
    for row in &listing.gids {
        writeln!(out, "    GID {:<3} {:<10} {}", row.index, row.gid_type, row.gid)?;
    }
    listing.loopback.iter().try_for_each(|address| writeln!(out, "    loopback works by {address}"))
}

fn write_choice(out: &mut impl Write, choice: &Choice) -> fmt::Result {
    let Choice { device, port, address, mtu, profile, .. } = choice;
    writeln!(out, "\nThe suite can run: {device} port {port}, {address}, MTU {mtu}, profile {profile}.")?;
    let absent: Vec<_> = choice.features.iter().filter(|(_, has)| !**has).map(|(name, _)| name.to_string()).collect();
    if !absent.is_empty() {
        writeln!(out, "Features that go untested: {}.", absent.join(", "))?;
    }
    choice.caveats.iter().try_for_each(|caveat| writeln!(out, "Note: {caveat}."))
}
