//! Where tables and reports go.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use nix::unistd::{AccessFlags, access};

use crate::Error;
use crate::error::require;

/// Refuses a `--report` folder that cannot be written, or in which another kind of report would be lost.
pub fn prepare_folder(folder: Option<&Path>, kind: &str, would_displace: fn(&Path) -> bool) -> Result<(), Error> {
    let Some(folder) = folder else { return Ok(()) };
    let shown = folder.display();
    require!(!would_displace(folder), "{shown} holds a report that is not a {kind}'s; give --report another folder");
    let writable = fs::create_dir_all(folder).and_then(|()| Ok(access(folder, AccessFlags::W_OK)?));
    writable.map_err(|cause| Error::Refused(format!("cannot write to {shown}: {cause}; give --report another folder")))
}

/// Prints text for people, where it does not disturb JSON. The run goes on if nobody reads it.
pub fn show(is_json: bool, text: &str) {
    if is_json { write!(io::stderr(), "{text}") } else { write!(io::stdout(), "{text}") }.ok();
}

/// A reader that has had enough, such as `head`, is no error.
pub fn printed(written: io::Result<()>) -> Result<(), Error> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::refused(error)),
        _ => Ok(()),
    }
}
