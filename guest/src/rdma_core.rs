//! Makes a command use a locally built rdma-core.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use crate::error::{Doing, Error};

const LIBRARY: &str = "libibverbs.so.1";

/// Where the libraries are: in a source tree, a build folder or an installation prefix.
const LIBRARY_FOLDERS: [&str; 5] = ["build/lib", "lib", "lib64", "lib/x86_64-linux-gnu", "."];

/// The environment variables that select the library and rxe provider under `directory`.
pub fn environment(directory: &Path) -> Result<Vec<(OsString, OsString)>, Error> {
    let missing = |library| Error::NoRdmaCore { directory: directory.to_owned(), library };
    let mut candidates = LIBRARY_FOLDERS.iter().map(|folder| directory.join(folder));
    let libraries = candidates.find(|folder| folder.join(LIBRARY).exists()).ok_or_else(|| missing(LIBRARY))?;
    let libraries = libraries.canonicalize().doing_to("resolve", &libraries)?;
    let providers = [libraries.clone(), libraries.join("libibverbs")]
        .into_iter()
        .find(|folder| has_rxe_provider(folder))
        .ok_or_else(|| missing("librxe-rdmav*.so"))?;
    // Named by its path, or libibverbs might find the system's provider first. It appends the suffix itself.
    Ok(vec![("LD_LIBRARY_PATH".into(), libraries.into()), ("RDMAV_DRIVERS".into(), providers.join("librxe").into())])
}

fn has_rxe_provider(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with("librxe-rdmav"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn library_and_provider_must_both_be_there() {
        let tree = tempfile::tempdir().unwrap();
        let libraries = tree.path().canonicalize().unwrap().join("build/lib");
        fs::create_dir_all(&libraries).unwrap();
        assert!(environment(tree.path()).unwrap_err().to_string().contains("holds no libibverbs.so.1"));

        fs::write(libraries.join(LIBRARY), "").unwrap();
        assert!(environment(tree.path()).unwrap_err().to_string().contains("holds no librxe"));

        fs::write(libraries.join("librxe-rdmav34.so"), "").unwrap();
        let values: Vec<_> = environment(tree.path()).unwrap().into_iter().map(|(_, value)| value).collect();
        assert_eq!(values, [libraries.as_os_str(), libraries.join("librxe").as_os_str()]);
    }
}
