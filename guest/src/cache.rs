//! Downloads, kept in the user's cache folder.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::error::{Doing, Error};

/// Where all entries are.
pub fn folder() -> Result<PathBuf, Error> {
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let base = configured.or_else(|| Some(env::home_dir()?.join(".cache"))).ok_or(Error::NoCacheDirectory)?;
    Ok(base.join("verbcheck"))
}

/// The path of a cached file or folder, which `make` creates on first use.
///
/// `make` gets a scratch folder and the path to create. Other processes wait for it, and never see half an entry.
pub fn entry(name: &str, make: impl FnOnce(&Path, &Path) -> Result<(), Error>) -> Result<PathBuf, Error> {
    let path = folder()?.join(name);
    fill(&path, make)?;
    Ok(path)
}

/// Waits until no other process works on `path`, and keeps it so while the file is open.
pub fn lock(path: &Path) -> Result<File, Error> {
    let folder = path.parent().expect("an entry is inside the cache");
    fs::create_dir_all(folder).doing_to("create", folder)?;
    let lock = File::create(path.with_added_extension("lock")).doing_to("write to", folder)?;
    lock.lock().doing_to("lock", folder)?;
    Ok(lock)
}

fn fill(path: &Path, make: impl FnOnce(&Path, &Path) -> Result<(), Error>) -> Result<(), Error> {
    if path.exists() {
        return Ok(());
    }
    let lock = lock(path)?;
    if path.exists() {
        return Ok(());
    }

    // One fixed name, so that the next attempt clears away what an interrupted one left. Below it each attempt has a
    // folder of its own, since a download may outlive the process that began it.
    let attempts = path.with_added_extension("partial");
    fs::remove_dir_all(&attempts).ok();
    fs::create_dir_all(&attempts).doing_to("create", &attempts)?;
    let scratch = tempfile::tempdir_in(&attempts).doing_to("write to", &attempts)?.keep();
    let made = scratch.join("entry");
    let result = make(&scratch, &made).and_then(|()| {
        // After a loss of power, a name must not stand for files that never reached the disk.
        nix::unistd::syncfs(&lock).doing_to("write", path)?;
        fs::rename(&made, path).doing_to("create", path)
    });
    result.and(fs::remove_dir_all(&attempts).doing_to("remove", &attempts))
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

    #[test]
    fn what_a_killed_attempt_left_is_not_used() {
        let cache = tempfile::tempdir().unwrap();
        let path = cache.path().join("6.1");
        let cut = |scratch: &Path, entry: &Path| {
            fs::write(scratch.join("half.deb"), "half").and(fs::write(entry, "half")).unwrap();
            std::panic::resume_unwind(Box::new(()))
        };
        assert!(std::panic::catch_unwind(|| fill(&path, cut)).is_err());
        let finish = |scratch: &Path, entry: &Path| {
            assert_eq!(fs::read_dir(scratch).unwrap().count(), 0);
            fs::write(entry, "whole").doing("write")
        };
        fill(&path, finish).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "whole");
    }
}
