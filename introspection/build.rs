//! Embeds every `profiles/NIC/*.toml`, so that a new file needs no registration.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn sorted_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=profiles");
    let root = Path::new("profiles");
    let mut table = String::new();
    for folder in sorted_entries(root)?.iter().filter(|path| path.is_dir()) {
        for file in sorted_entries(folder)?.iter().filter(|path| path.extension() == Some("toml".as_ref())) {
            let name = file.strip_prefix(root)?;
            writeln!(table, r#"({name:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {file:?}))),"#)?;
        }
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("profiles.rs"), format!("&[{table}]"))?;
    Ok(())
}
