//! The manual pages and shell completions, both made from the command line's own definition.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;
use harness::Status;

use crate::Verbcheck;

/// Print the script that completes verbcheck's commands and flags in a shell
#[derive(clap::Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> anyhow::Result<Status> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Verbcheck::command(), env!("CARGO_PKG_NAME"), &mut script);
        super::print(String::from_utf8(script)?)?;
        Ok(Status::AsExpected)
    }
}

/// Write the manual pages into a folder
#[derive(clap::Args)]
pub struct Man {
    /// Such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Man {
    pub fn run(self) -> anyhow::Result<Status> {
        fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(Verbcheck::command(), &self.folder))
            .with_context(|| format!("cannot write into {}", self.folder.display()))?;
        Ok(Status::AsExpected)
    }
}
