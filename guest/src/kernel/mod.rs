//! A guest's kernel and modules, wherever they come from.

mod modules;
mod offer;
mod stage;

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

pub use modules::{Module, Placement};

use crate::error::{Doing, Error};
use crate::{KernelChoice, Software, apt, cache};

/// A kernel that is ready to boot. It holds no path, so a rebuild or a cleared cache does not disturb a restart.
pub struct Kernel {
    pub image: File,
    pub release: String,
    /// In the order in which they can be loaded.
    pub modules: Vec<Module>,
}

impl Kernel {
    pub fn obtain(software: &Software, placement: Placement) -> Result<Self, Error> {
        match &software.kernel {
            None => Self::load(&downloaded(None)?, &software.modules, placement),
            Some(KernelChoice::Series(series)) => Self::load(&downloaded(Some(series))?, &software.modules, placement),
            Some(KernelChoice::Path(path)) => {
                let scratch = tempfile::tempdir().doing("create a temporary folder")?;
                let staged = scratch.path().join("staged");
                if path.is_dir() {
                    stage::stage(path, &staged, placement)?;
                } else {
                    let unpacked = scratch.path().join("unpacked");
                    apt::unpack(path, &unpacked)?;
                    stage::stage(&unpacked, &staged, placement)?;
                }
                Self::load(&staged, &software.modules, placement)
            }
        }
    }

    fn load(staged: &Path, replacements: &[PathBuf], placement: Placement) -> Result<Self, Error> {
        let (image, release) = (staged.join(stage::IMAGE), staged.join(stage::RELEASE));
        let release = fs::read_to_string(&release).doing_to("read", &release)?;
        let mut catalogue = modules::Catalogue::scan(staged)?;
        for path in replacements {
            catalogue.replace(path, &release)?;
        }
        let modules = catalogue.load_order(placement)?;
        Ok(Self { image: File::open(&image).doing_to("open", &image)?, release, modules })
    }
}

/// The staged kernel of a series, or the distribution's own.
///
/// Each release has a folder in the cache, and a link named for its series, so that a warm start asks apt nothing.
fn downloaded(series: Option<&str>) -> Result<PathBuf, Error> {
    // Only the wanted modules are kept, so a build that wants others needs a folder of its own.
    let mut hasher = DefaultHasher::new();
    Placement::InRack.wanted_names().for_each(|name| name.hash(&mut hasher));
    let folder = format!("kernels-{:08x}", hasher.finish() as u32);

    cache::entry(&format!("{folder}/{}", series.unwrap_or("default")), |_, link| {
        let offer = offer::Offer::query()?;
        let release = series.map_or_else(|| offer.default_release(), |series| offer.newest_release(series))?;
        cache::entry(&format!("{folder}/{release}"), |scratch, staged| {
            stage::stage(&apt::download(&offer.packages(&release), scratch)?, staged, Placement::InRack)
        })?;
        symlink(&release, link).doing_to("create", link)
    })
}
