//! Downloads, kept in the user's cache folder.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::error::{Doing, Error};

/// The path of a cached file or folder, which `make` creates on first use.
///
/// `make` gets a scratch folder and the path to create. Other processes wait for it, and never see half an entry.
pub fn entry(name: &str, make: impl FnOnce(&Path, &Path) -> Result<(), Error>) -> Result<PathBuf, Error> {
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let base = configured.or_else(|| Some(env::home_dir()?.join(".cache"))).ok_or(Error::NoCacheDirectory)?;
    let path = base.join("verbcheck").join(name);
    fill(&path, make)?;
    Ok(path)
}

fn fill(path: &Path, make: impl FnOnce(&Path, &Path) -> Result<(), Error>) -> Result<(), Error> {
    if path.exists() {
        return Ok(());
    }
    let folder = path.parent().expect("an entry is inside the cache");
    fs::create_dir_all(folder).doing_to("create", folder)?;
    let lock = File::create(path.with_added_extension("lock")).doing_to("write to", folder)?;
    lock.lock().doing_to("lock", folder)?;
    if path.exists() {
        return Ok(());
    }

    // One fixed name, so that the next attempt clears away what an interrupted one left.
    let scratch = path.with_added_extension("partial");
    fs::remove_dir_all(&scratch).ok();
    fs::create_dir(&scratch).doing_to("create", &scratch)?;
    let made = scratch.join("entry");
    let result = make(&scratch, &made).and_then(|()| fs::rename(&made, path).doing_to("create", path));
    result.and(fs::remove_dir_all(&scratch).doing_to("remove", &scratch))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;

    use super::*;

    #[test]
    fn an_entry_is_made_once_however_many_want_it() {
        let cache = tempfile::tempdir().unwrap();
        let (path, makers) = (cache.path().join("6.1"), AtomicUsize::new(0));
        let make = |_: &Path, entry: &Path| {
            makers.fetch_add(1, Ordering::Relaxed);
            thread::yield_now();
            fs::write(entry, "whole").doing("write")
        };
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    fill(&path, make).unwrap();
                    assert_eq!(fs::read_to_string(&path).unwrap(), "whole");
                });
            }
        });
        assert_eq!(makers.into_inner(), 1);
    }

    #[test]
    fn a_failed_attempt_leaves_no_entry() {
        let cache = tempfile::tempdir().unwrap();
        let path = cache.path().join("6.1");
        let fail = |_: &Path, entry: &Path| fs::write(entry, "half").doing("write").and(Err(Error::NoApt));
        assert!(matches!(fill(&path, fail), Err(Error::NoApt)));
        assert!(!path.exists());
    }
}
