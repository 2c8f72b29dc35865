//! A rack whose hosts reach each other with OpenSSH.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Write, read_to_string};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail};
use guest::Streams;
use guest::rack::{Host, Plan};

use crate::in_guest::inherited_variables;
use crate::process::read;
use crate::setup::find_program;

struct KeyPair {
    private: String,
    public: String,
}

impl KeyPair {
    fn generate() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("key");
        read(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-C", "rack", "-f"]).arg(&path))?;
        Ok(Self { private: fs::read_to_string(&path)?, public: fs::read_to_string(path.with_extension("pub"))? })
    }
}

/// Boots a rack, and starts each host's command once every sshd listens. The first host runs `first`, the rest a shell.
pub fn boot(plan: &Plan, first: &[impl AsRef<OsStr>]) -> Result<Vec<(Host, Streams)>> {
    let (sshd, unpacked_sshd) = match find_program("sshd") {
        Ok(installed) => (installed, PathBuf::new()),
        Err(_) => ("/usr/sbin/sshd".into(), guest::unpacked_package("openssh-server")?),
    };
    let names = plan.names();
    let user_key = KeyPair::generate()?;
    let host_keys = names.iter().map(|name| Ok((name.as_str(), KeyPair::generate()?)));
    let host_keys = host_keys.collect::<Result<BTreeMap<_, _>>>()?;
    let known_hosts: String = host_keys.iter().map(|(name, key)| format!("{name} {}", key.public)).collect();

    let mut hosts = plan.boot(|name| {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", include_str!("sshd.sh"), "sshd.sh"]);
        if name == names[0] {
            command.args(first)
        } else {
            command.arg("bash")
        };
        command.envs(inherited_variables()).env_remove(guest::DISPOSABLE);
        command.env("sshd", &sshd).env("unpacked_sshd", &unpacked_sshd).env("name", name);
        command.env("known_hosts", &known_hosts).env("host_key", &host_keys[name].private);
        command.env("user_key", &user_key.private).env("user_public_key", &user_key.public);
        command
    })?;
    for (host, streams) in &mut hosts {
        if streams.stdout.read(&mut [0])? == 0 {
            let complaint = read_to_string(&mut streams.stderr)?;
            bail!("sshd did not start on host {} ({:?}): {}", host.name, host.guest.wait(), complaint.trim());
        }
    }
    for (_, streams) in &mut hosts {
        writeln!(streams.stdin)?;
    }
    Ok(hosts)
}
