//! `cargo xtask newcomer`: the README's commands in a root where nothing was installed by hand.

use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use guest::DebianArchive;

use crate::process::{cargo, read, run, target_directory, workspace};
use crate::setup::{self, Purpose};

/// What Rust itself needs, and what it takes to have a user who can install the rest.
const PACKAGES: &str = "gcc,libc6-dev,ca-certificates,passwd,sudo";

/// apt's settings that say how this machine reaches its mirror.
const WAY_OUT: [&str; 4] =
    ["Acquire::Check-Date", "Acquire::Check-Valid-Until", "Acquire::http::Proxy", "Acquire::https::Proxy"];

#[derive(clap::Args)]
pub struct Args {
    /// A suite of Debian, such as trixie [default: bookworm without and with the conflict, trixie and sid]
    #[arg(value_parser = suite_name)]
    suite: Option<String>,
    /// Begin with qemu-utils from the suite's backports, which conflicts with its own QEMU
    #[arg(long, requires = "suite")]
    conflict: bool,
    /// Compile nothing there: run this machine's build of set-up and of a few cases [default suites: bookworm with the
    /// conflict, and sid]
    #[arg(long)]
    quick: bool,
}

#[derive(Clone, Copy)]
struct Root<'a> {
    suite: &'a str,
    has_conflict: bool,
}

const fn root(suite: &str, has_conflict: bool) -> Root<'_> {
    Root { suite, has_conflict }
}

const ALL: &[Root] = &[root("bookworm", false), root("bookworm", true), root("trixie", false), root("sid", false)];
const QUICK: &[Root] = &[root("bookworm", true), root("sid", false)];

fn suite_name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_name.then(|| text.to_lowercase()).ok_or("give the name of a suite, such as trixie")
}

pub fn check(args: &Args) -> Result<()> {
    setup::ensure(Purpose::Newcomer)?;
    let named = args.suite.as_deref().map(|suite| [root(suite, args.conflict)]);
    let roots = named.as_ref().map_or(if args.quick { QUICK } else { ALL }, |named| named);
    let (archive, scratch) = (DebianArchive::find()?, tempfile::tempdir()?);
    let luggage = scratch.path().join("newcomer");
    pack(&luggage, args.quick)?;
    for root in roots {
        let (name, start) =
            (format!("{}{}", root.suite, if root.has_conflict { " with the conflict" } else { "" }), Instant::now());
        run(&mut mmdebstrap(root, &archive, &luggage, args.quick)?)
            .ok()
            .with_context(|| format!("a newcomer fails on {name}"))?;
        println!("A newcomer succeeds on {name}, in {} s.", start.elapsed().as_secs());
    }
    Ok(())
}

/// Gathers what is copied into each root.
fn pack(luggage: &Path, is_quick: bool) -> Result<()> {
    fs::create_dir_all(luggage.join("bin"))?;
    fs::write(luggage.join("arrive.sh"), include_str!("arrive.sh"))?;
    fs::write(luggage.join("try.sh"), include_str!("try.sh"))?;
    // A mirror may be known only by these.
    for file in ["/etc/hosts", "/etc/ssl/certs/ca-certificates.crt"].map(Path::new).into_iter().filter(|it| it.exists())
    {
        fs::copy(file, luggage.join(file.file_name().unwrap_or_default()))?;
    }
    if is_quick {
        setup::ensure(Purpose::Build)?;
        run(&mut cargo("build"))?;
        fs::copy(env::current_exe()?, luggage.join("bin/xtask"))?;
        fs::copy(target_directory()?.join("debug/verbcheck"), luggage.join("bin/verbcheck"))?;
        return Ok(());
    }
    if !read(Command::new("git").args(["status", "--porcelain"]).current_dir(workspace()))?.is_empty() {
        eprintln!("warning: a clone has only what is committed");
    }
    let clone = luggage.join("verbcheck");
    read(Command::new("git").args(["clone", "--quiet", "--no-hardlinks"]).arg(workspace()).arg(&clone))?;
    let [first, second] = readme_commands(&fs::read_to_string(clone.join("README.md"))?)?.map(str::to_owned);
    fs::write(luggage.join("first"), first).and_then(|()| fs::write(luggage.join("second"), second))?;
    let cargo_home = env::var_os("CARGO_HOME").map(Into::into).or_else(|| Some(env::home_dir()?.join(".cargo")));
    if let Some(config) = cargo_home.map(|home: std::path::PathBuf| home.join("config.toml")).filter(|it| it.exists()) {
        fs::copy(config, luggage.join("config.toml"))?;
    }
    Ok(())
}

/// The lines of the README's first block of shell.
fn readme_commands(readme: &str) -> Result<[&str; 2]> {
    let block = readme.lines().skip_while(|line| *line != "```sh").skip(1).take_while(|line| *line != "```");
    match block.collect::<Vec<_>>()[..] {
        [first, second] => Ok([first, second]),
        _ => bail!("the README's first block of shell should hold two commands"),
    }
}

/// The command that makes a root, runs the scripts in it, and removes it.
fn mmdebstrap(root: &Root, archive: &DebianArchive, luggage: &Path, is_quick: bool) -> Result<Command> {
    let Root { suite, has_conflict } = *root;
    let mut command = Command::new("mmdebstrap");
    command.args(["--mode=unshare", "--variant=apt", "--format=null", "--include", PACKAGES]);
    command.arg("--keyring").arg(&archive.keyring);
    let settings = read(Command::new("apt-config").args(["dump", "--no-empty"]).args(WAY_OUT))?;
    command.args(settings.lines().map(|setting| format!("--aptopt={setting}")));

    let quoted = |path: &Path| {
        Ok::<_, anyhow::Error>(shlex::try_quote(path.to_str().context("a path is not UTF-8")?)?.into_owned())
    };
    command.arg(format!("--customize-hook=copy-in {} /opt", quoted(luggage)?));
    if !is_quick {
        let sysroot = read(Command::new("rustc").args(["--print", "sysroot"]).current_dir(workspace()))?;
        let [programs, libraries] = ["bin", "lib"].map(|part| quoted(&Path::new(sysroot.trim()).join(part)));
        command.arg(format!("--customize-hook=copy-in {} {} /usr/local", programs?, libraries?));
    }
    let conflict = if has_conflict { format!("{suite}-backports") } else { String::new() };
    command.arg(format!("--customize-hook=chroot \"$1\" sh /opt/newcomer/arrive.sh {conflict}"));

    command.args([suite, "/dev/null", &format!("deb {} {suite} main", archive.mirror)]);
    let is_released = !["sid", "unstable"].contains(&suite);
    command.args(
        archive.security_mirror.iter().filter(|_| is_released).map(|it| format!("deb {it} {suite}-security main")),
    );
    command.args(has_conflict.then(|| format!("deb {} {suite}-backports main", archive.mirror)));
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_readme_has_its_two_commands() {
        let [first, second] = readme_commands(include_str!("../../../README.md")).unwrap();
        assert!(first.starts_with("cargo xtask softroce ") && second.starts_with("cargo test "));
    }
}
