//! Protection domains: their lifetime, and the wall between the objects of one and another.

mod isolation;
mod lifetime;
mod srq;
mod windows;

use fixtures::prelude::*;

/// Checks that destroying `object` under a handle that names nothing gives ENOENT, and leaves it to be destroyed.
#[track_caller]
pub(crate) fn corrupt_handle_is_not_found(object: &impl Corruptible) {
    let result = object.with_corrupt_handle(|| object.destroy());
    if result.is_refused_with("destroy with a corrupt handle", Errno::ENOENT) {
        expect("errno", result.unwrap_err().errno).is(Errno::ENOENT);
    }
    if object.is_alive() {
        object.destroy().must();
    }
}
