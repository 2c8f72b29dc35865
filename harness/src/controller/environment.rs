//! Describes where a run takes place, for its first lines and for its report.

use introspection::Feature;
use report::Environment;

use crate::wire::Site;
use crate::{Error, RunOptions, Setting};

pub fn describe(site: &Site, setting: &Setting, options: &RunOptions) -> Environment {
    let target = &site.target;
    let guest = || [vec!["SoftRoCE guest".to_owned()], options.software_arguments()].concat().join(" ");
    Environment {
        verbcheck: env!("CARGO_PKG_VERSION").into(),
        machine: if options.guest { guest() } else { site.host_name.clone() },
        kernel: target.versions.kernel.clone(),
        rdma_core: target.versions.rdma_core.clone(),
        device: target.device.clone(),
        vendor_id: target.ids.vendor,
        vendor_part_id: target.ids.part,
        firmware: target.versions.firmware.clone(),
        port: target.port,
        link_layer: target.link_layer.to_string(),
        mtu: target.mtu.bytes() as u32,
        address: target.address.to_string(),
        profile: setting.profile.name().into(),
        features: Feature::all().map(|feature| (feature.to_string(), target.features.contains(&feature))).collect(),
        kernel_log_unreadable: site.kernel_log_unreadable.clone(),
        seed: setting.seed,
        tier: setting.tier,
        timeout_scale: setting.timeout_scale,
    }
}

/// The lines at the top of a run.
pub fn header(setting: &Setting) -> Vec<(&'static str, String)> {
    let mut facts = setting.target.summary();
    let (profile, tier, seed) = (setting.profile.name(), setting.tier, setting.seed);
    facts.push(("profile", format!("{profile}; {tier} tier, seed {seed}")));
    facts
}

/// What a reader must know before trusting the results.
pub fn caveats(site: &Site, setting: &Setting) -> Vec<String> {
    let (target, profile) = (&site.target, &setting.profile);
    let blind = site.kernel_log_unreadable.iter().map(|why| {
        format!("the kernel log cannot be read ({why}), so WARNINGs and oopses will go unseen; run as root to see them")
    });
    let lost = profile.lost_features(&target.features).into_iter().map(|feature| {
        format!("profile {} expects {}, which the device has lost", profile.name(), feature.description())
    });
    profile.caveats(target.ids, &target.versions).into_iter().chain(blind).chain(lost).collect()
}

/// Refuses to mix results from different NICs, software or settings in one report.
pub fn check_is_same(earlier: &Environment, now: &Environment) -> Result<(), Error> {
    const MAY_CHANGE: [&str; 5] = ["device", "address", "machine", "kernel log", "timeout scale"];
    let mut rows = earlier.rows().into_iter().zip(now.rows());
    match rows.find(|(was, is)| was != is && !MAY_CHANGE.contains(&was.0)) {
        Some(((name, was), (_, is))) => Err(Error::ResumedElsewhere { name, was, is }),
        None => Ok(()),
    }
}
