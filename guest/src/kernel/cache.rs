//! Downloaded kernels, kept in the user's cache folder.
//!
//! Each release has a folder, and a link to it named `default` or for its series, so that a warm start asks apt nothing.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use super::{apt, modules, stage};
use crate::error::{Doing, Error};

/// The staged kernel of a series, or the distribution's own. It is downloaded on first use.
pub fn staged(series: Option<&str>) -> Result<PathBuf, Error> {
    let cache = directory()?;
    let link = cache.join(series.unwrap_or("default"));
    if link.exists() {
        return Ok(link);
    }

    fs::create_dir_all(&cache).doing_to("create", &cache)?;
    let lock = File::create(cache.join("lock")).doing_to("write to", &cache)?;
    lock.lock().doing_to("lock", &cache)?;
    if link.exists() {
        return Ok(link);
    }

    let offer = apt::Offer::query()?;
    let release = series.map_or_else(|| offer.default_release(), |series| offer.newest_release(series))?;
    if !cache.join(&release).exists() {
        eprintln!("Downloading Linux {release} into {}", cache.display());
        // One fixed name, so that the next download clears away what an interrupted one left.
        let scratch = cache.join("partial");
        let (tree, staged) = (scratch.join("unpacked"), scratch.join("staged"));
        fs::remove_dir_all(&scratch).ok();
        fs::create_dir(&scratch).doing_to("create", &scratch)?;
        offer.download(&release, &scratch, &tree)?;
        stage::stage(&tree, &staged)?;
        fs::rename(&staged, cache.join(&release)).doing_to("write to", &cache)?;
        fs::remove_dir_all(&scratch).doing_to("remove", &scratch)?;
    }
    // The link dangles if the user removed its release.
    fs::remove_file(&link).ok();
    symlink(&release, &link).doing_to("create", &link)?;
    Ok(link)
}

fn directory() -> Result<PathBuf, Error> {
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let base = configured.or_else(|| Some(env::home_dir()?.join(".cache"))).ok_or(Error::NoCacheDirectory)?;
    // Only the wanted modules are kept, so a build that wants others needs a cache of its own.
    let mut hasher = DefaultHasher::new();
    modules::wanted_names().for_each(|name| name.hash(&mut hasher));
    Ok(base.join(format!("verbcheck/kernels-{:08x}", hasher.finish() as u32)))
}
