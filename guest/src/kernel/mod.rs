//! A guest's kernel and modules, wherever they come from.

mod apt;
mod cache;
mod modules;
mod stage;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub use modules::Module;

use crate::error::{Doing, Error};
use crate::{KernelChoice, Software, tool};

/// A kernel that is ready to boot. It holds no path, so a rebuild or a cleared cache does not disturb a restart.
pub struct Kernel {
    pub image: File,
    pub release: String,
    /// In the order in which they can be loaded.
    pub modules: Vec<Module>,
}

impl Kernel {
    pub fn obtain(software: &Software) -> Result<Self, Error> {
        match &software.kernel {
            None => Self::load(&cache::staged(None)?, &software.modules),
            Some(KernelChoice::Series(series)) => Self::load(&cache::staged(Some(series))?, &software.modules),
            Some(KernelChoice::Path(path)) => {
                let scratch = tempfile::tempdir().doing("create a temporary folder")?;
                let staged = scratch.path().join("staged");
                if path.is_dir() {
                    stage::stage(path, &staged)?;
                } else {
                    let unpacked = scratch.path().join("unpacked");
                    unpack(path, &unpacked)?;
                    stage::stage(&unpacked, &staged)?;
                }
                Self::load(&staged, &software.modules)
            }
        }
    }

    fn load(staged: &Path, replacements: &[PathBuf]) -> Result<Self, Error> {
        let (image, release) = (staged.join(stage::IMAGE), staged.join(stage::RELEASE));
        let release = fs::read_to_string(&release).doing_to("read", &release)?;
        let mut catalogue = modules::Catalogue::scan(staged)?;
        for path in replacements {
            catalogue.replace(path, &release)?;
        }
        Ok(Self { image: File::open(&image).doing_to("open", &image)?, release, modules: catalogue.load_order()? })
    }
}

fn unpack(package: &Path, into: &Path) -> Result<(), Error> {
    tool::output(tool::DPKG_DEB.command()?.arg("--extract").arg(Path::new(".").join(package)).arg(into)).map(drop)
}
