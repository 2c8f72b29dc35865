//! What the hosts have, and what of it cannot be tested.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use report::fabric::{Finding, HostState, Ipsec, Name, Stage, Symptom, Traffic, some_of};

use super::Options;
use super::hosts::HostSpec;
use super::network::Interrupted;
use super::remote::{Fleet, Remote};
use super::topology::{HostId, Topology};
use super::wire::{Found, Request, Slot, Survey, Trouble, Wishes};

/// Each port proves itself with a loopback send, and each dead address takes seconds.
const SURVEY_ALLOWANCE: Duration = Duration::from_secs(180);

/// What a run has to say besides its results.
#[derive(Default)]
pub(super) struct Notes {
    pub findings: Vec<Finding>,
    pub remarks: Vec<String>,
}

impl Notes {
    fn untested(&mut self, host: &Name, stages: Vec<Stage>, message: String) {
        self.findings.push(Finding { symptom: Symptom::Untested, culprit: Some(host.clone()), stages, message });
    }
}

/// Has each agent open its ports, and adds those that work to the topology.
pub(super) fn survey(
    fleet: &mut Fleet,
    hosts: &[HostSpec],
    options: &Options,
    topology: &mut Topology,
    notes: &mut Notes,
) -> Result<(), Interrupted> {
    let (paths, patience) = (&options.paths, options.reach.host_timeout);
    let request = |(position, host): (usize, &HostSpec)| {
        let (ports, gid_index, ipv4_only) = (host.ports.clone(), paths.gid_index, paths.ipv4_only);
        (HostId(position), Request::Survey(Wishes { ports, gid_index, ipv4_only, largest_mtu: paths.mtu, patience }))
    };
    let (mut idle, mut seen) = (BTreeMap::<_, Vec<_>>::new(), HashMap::new());
    for (host, Survey { boot_id, ports }) in fleet.ask(hosts.iter().enumerate().map(request), SURVEY_ALLOWANCE)? {
        let (name, mut unusable) = (topology.name_of(host).clone(), Vec::new());
        for (slot, (port, found)) in ports.iter().enumerate() {
            match found {
                Found::Idle => idle.entry(port.clone()).or_default().push(name.clone()),
                Found::Unusable(why) => unusable.push(format!("{port}: {why}")),
                Found::Ready(facts) => {
                    match seen.insert((boot_id.clone(), port.clone(), facts.address.gid), name.clone()) {
                        Some(twin) => {
                            unusable.push(format!("{port}: it is the same port as {twin}'s; name each machine once"))
                        }
                        None => topology.add(host, Slot(slot), port, (**facts).clone(), options.limits.link_rate),
                    }
                }
            }
        }
        if topology.ports_of(host).len() > 0 {
            unusable
                .into_iter()
                .for_each(|why| notes.untested(&name, Vec::new(), format!("host {name} cannot use {why}")));
        } else if !unusable.is_empty() {
            fleet.dismiss(host, HostState::Unusable, unusable.join("; "));
        } else {
            let lacks = if ports.is_empty() { "RDMA device" } else { "active RDMA port" };
            fleet.dismiss(host, HostState::Unusable, format!("it has no {lacks}; run `verbcheck doctor` there"));
        }
    }
    let idle = idle
        .into_iter()
        .map(|(port, hosts)| format!("{port} is left out, since it is not active, on {}", some_of(hosts)));
    notes.remarks.extend(idle);
    Ok(())
}

/// Notes ports that will meet nobody, and those whose rates or interfaces limit what can be said.
pub(super) fn review(topology: &Topology, options: &Options, notes: &mut Notes) {
    let names = |is_meant: &dyn Fn(&super::topology::Port) -> bool| {
        let meant: Vec<_> = topology.ports.iter().filter(|port| is_meant(port)).map(|port| &port.name).collect();
        (!meant.is_empty()).then(|| some_of(meant))
    };
    let hosts = topology.hosts();
    let mut lonely: Vec<_> = topology.port_ids().filter(|&port| topology.links_from(port).next().is_none()).collect();
    lonely.retain(|_| hosts.len() > 1);
    for port in lonely.iter().map(|&port| &topology[port]) {
        let message = format!(
            "port {} is paired with none: no other host has one like {}; name devices, or see --gid-index",
            port.name, port.facts.address
        );
        notes.untested(topology.name_of(port.host), Vec::new(), message);
    }
    // Ports of unlike kinds are never paired, and might leave two halves that each pass.
    let strangers = hosts.iter().skip(1).filter(|&&other| {
        topology.links(hosts[0], other).next().is_none()
            && [hosts[0], other].iter().all(|&host| topology.ports_of(host).any(|port| !lonely.contains(&port)))
    });
    let strangers: Vec<_> = strangers.map(|&host| topology.name_of(host)).collect();
    if !strangers.is_empty() {
        let (first, others) = (topology.name_of(hosts[0]), some_of(strangers));
        let message =
            format!("{first} has no address of a kind with {others}, so they are not paired; see --gid-index");
        notes.findings.push(Finding { symptom: Symptom::Untested, culprit: None, stages: Vec::new(), message });
    }

    notes.remarks.extend(names(&|port| port.rate.is_none()).map(|ports| {
        format!(
            "bandwidth gets no verdict unless --link-rate names a rate, since there is no meaningful one for {ports}"
        )
    }));
    let usual_rate = |slot| {
        let rates = topology.ports.iter().filter(|port| port.slot == slot).filter_map(|port| port.rate);
        rates.reduce(f64::max)
    };
    let best: BTreeMap<_, _> = BTreeSet::from_iter(topology.ports.iter().map(|it| it.slot))
        .into_iter()
        .map(|it| (it, usual_rate(it)))
        .collect();
    notes.remarks.extend(names(&|port| port.rate.is_some() && port.rate < best[&port.slot]).map(|ports| {
        format!("some links are slower than those of other hosts, and are judged against their own rate: {ports}")
    }));
    let (peers, others) = (options.traffic.peers as usize, hosts.len().saturating_sub(1));
    if peers < others {
        notes
            .remarks
            .push(format!("outside ping and the matrix, each host meets {peers} of the {others} others (--peers)"));
    }
    review_interfaces(topology, options, notes);
}

/// TCP that was asked for by name must run. Otherwise a fabric without IP is none the worse for it.
fn review_interfaces(topology: &Topology, options: &Options, notes: &mut Notes) {
    let stages: Vec<_> = [Stage::Tcp, Stage::Ipsec].into_iter().filter(|&stage| options.runs(stage)).collect();
    let is_demanded = options.stage.contains(&Stage::Tcp) || options.ipsec.is_some();
    let mut lacking = BTreeMap::<_, Vec<_>>::new();
    for port in topology.ports.iter().filter(|_| !stages.is_empty()) {
        match &port.facts.interface {
            Err(why) if is_demanded => {
                notes.untested(
                    topology.name_of(port.host),
                    stages.clone(),
                    format!("port {} runs no TCP: {why}", port.name),
                );
            }
            Err(why) => lacking.entry(why).or_default().push(&port.name),
            Ok(_) => {}
        }
    }
    notes
        .remarks
        .extend(lacking.into_iter().map(|(why, ports)| format!("TCP is left out for {}: {why}", some_of(ports))));
}

/// Tries a tunnel on each port, so that a NIC without the offload is refused before anything runs.
pub(super) fn try_ipsec(
    remote: &mut Remote,
    mode: Ipsec,
    topology: &mut Topology,
    notes: &mut Notes,
) -> Result<(), Interrupted> {
    let traffic = Traffic::Tcp { streams: 1, ipsec: Some(mode) };
    // The next port in the list, so that no host is everyone's peer.
    let trial = |port| {
        let links = topology.links_from(port).filter(|&link| topology.can_carry(link, traffic));
        links.min_by_key(|link| (link.to < port, link.to))
    };
    let links: Vec<_> = topology.port_ids().filter_map(trial).collect();
    for (link, outcome) in links.iter().zip(remote.try_tunnels(topology, mode, &links)?) {
        if let Err(Trouble::Refused(why)) = outcome {
            let host = topology.name_of(topology[link.from].host);
            notes.untested(host, vec![Stage::Ipsec], format!("host {host} cannot run --ipsec {mode}: {why}"));
            topology.ports[link.from.0].has_ipsec = false;
        }
    }
    Ok(())
}
