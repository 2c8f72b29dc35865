//! `cargo xtask dist`: a tarball and a .deb for machines that have no Rust.

mod symbols;

use std::env::{self, consts::ARCH};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::stat::{Mode, umask};

use crate::process::{read, run, target_directory, workspace};
use crate::setup::{self, Purpose};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// That of RHEL 8 and Debian 10.
const GLIBC: &str = "2.28";

/// Zig can link against a glibc older than the host's. Both tools are published on PyPI by their makers.
const LINKER_PACKAGES: [&str; 2] = ["cargo-zigbuild==0.24.0", "ziglang==0.15.2"];

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/verbcheck"),
    ("fish", "share/fish/vendor_completions.d/verbcheck.fish"),
    ("zsh", "share/zsh/vendor-completions/_verbcheck"),
];

pub fn build() -> Result<()> {
    setup::ensure(Purpose::Dist)?;
    let target = target_directory()?;
    let binary = compile(&target)?;
    symbols::check(&binary)?;

    // The packages carry the modes of the files made from here on.
    umask(Mode::from_bits_truncate(0o022));
    let (staging, output) = (target.join("dist-staging"), target.join("dist"));
    for folder in [&staging, &output] {
        fs::remove_dir_all(folder).ok();
        fs::create_dir_all(folder)?;
    }
    let name = format!("verbcheck-{VERSION}-{ARCH}-linux");
    lay_out(&binary, &staging.join(&name))?;
    let mut tar = Command::new("tar");
    tar.args(["--create", "--gzip", "--owner=0", "--group=0", "--sort=name", "--file"]);
    run(tar.arg(output.join(format!("{name}.tar.gz"))).arg("--directory").arg(&staging).arg(&name))?;
    debian_package(&staging.join(&name), &staging.join("debian"), &output)?;

    for entry in output.read_dir()? {
        println!("{}", entry?.path().display());
    }
    Ok(())
}

fn compile(target: &Path) -> Result<PathBuf> {
    let tools = target.join("dist-tools");
    let programs = tools.join("bin");
    if !programs.join("pip").exists() {
        run(Command::new("/usr/bin/python3").args(["-m", "venv"]).arg(&tools))?;
    }
    run(Command::new(programs.join("pip")).args(["install", "--quiet"]).args(LINKER_PACKAGES))?;

    let triple = format!("{ARCH}-unknown-linux-gnu");
    let path = env::var_os("PATH").unwrap_or_default();
    let mut build = Command::new(programs.join("cargo-zigbuild"));
    build.args(["zigbuild", "--release", "--locked", "--target", &format!("{triple}.{GLIBC}")]);
    // Run from above its own folder, Zig names its headers by relative paths, which build scripts cannot follow.
    build.arg("--manifest-path").arg(workspace().join("Cargo.toml")).current_dir(&programs);
    build.arg("--target-dir").arg(target);
    build.env("PATH", env::join_paths([programs].into_iter().chain(env::split_paths(&path)))?);
    // Zig's copy of the old glibc's headers must come before the host's, beside which rdma-core's are.
    build.envs(["CFLAGS", "BINDGEN_EXTRA_CLANG_ARGS"].map(|name| (name, "-idirafter /usr/include")));
    run(&mut build)?;
    Ok(target.join(triple).join("release/verbcheck"))
}

/// Fills an installation prefix, such as /usr.
fn lay_out(binary: &Path, prefix: &Path) -> Result<()> {
    let place = |file: &str| -> Result<PathBuf> {
        let path = prefix.join(file);
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        Ok(path)
    };
    run(Command::new("install").arg("--mode=755").arg(binary).arg(place("bin/verbcheck")?))?;
    for (shell, file) in COMPLETIONS {
        fs::write(place(file)?, read(Command::new(binary).args(["completions", shell]))?)?;
    }
    let manual = prefix.join("share/man/man1");
    run(Command::new(binary).arg("man").arg(&manual))?;
    run(Command::new("gzip").args(["--best", "--no-name", "--recursive"]).arg(manual))?;

    let documentation = prefix.join("share/doc/verbcheck");
    fs::create_dir_all(&documentation)?;
    let mut copy = Command::new("cp");
    copy.args(["--recursive", "--no-preserve=mode", "README.md", "docs"]).arg(documentation);
    run(copy.current_dir(workspace()))
}

fn debian_package(prefix: &Path, root: &Path, output: &Path) -> Result<()> {
    fs::create_dir_all(root.join("DEBIAN"))?;
    fs::rename(prefix, root.join("usr"))?;
    let architecture = read(Command::new("dpkg").arg("--print-architecture"))?;
    let size = read(Command::new("du").args(["--summarize", "--block-size=1K", "usr"]).current_dir(root))?;
    let control = format!(
        include_str!("control"),
        version = VERSION,
        architecture = architecture.trim(),
        size = size.split_whitespace().next().unwrap_or_default(),
        glibc = GLIBC,
        rdma_core = symbols::RDMA_CORE,
    );
    fs::write(root.join("DEBIAN/control"), control)?;
    // Ubuntu's default, zstd, is more than an old dpkg can read.
    run(Command::new("dpkg-deb").args(["--root-owner-group", "-Zxz", "--build"]).arg(root).arg(output))
}
