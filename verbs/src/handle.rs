//! What all handles share: ownership, destruction in any order, and corruption.

use std::any::Any;
use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crate::error::{self, Error, Result};

static FAILED_DROP: OnceLock<fn(Error)> = OnceLock::new();

/// Names the function to call when a dropped handle cannot be destroyed. The first call wins.
pub fn on_failed_drop(report: fn(Error)) {
    FAILED_DROP.get_or_init(|| report);
}

pub(crate) type Destructor<T> = unsafe extern "C" fn(*mut T) -> c_int;

/// A C object, the verb that destroys it, and whatever must outlive it.
pub(crate) struct Owned<T> {
    raw: AtomicPtr<T>,
    verb: &'static str,
    destructor: Destructor<T>,
    parents: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl<T: 'static> Owned<T> {
    pub(crate) fn new(raw: NonNull<T>, verb: &'static str, destructor: Destructor<T>) -> Arc<Self> {
        Arc::new(Self { raw: AtomicPtr::new(raw.as_ptr()), verb, destructor, parents: Mutex::default() })
    }

    /// Keeps `parent` alive for as long as this object.
    pub(crate) fn hold<P: Any + Send + Sync>(&self, parent: &Arc<P>) {
        let mut parents = self.parents.lock().expect("nothing panics under this lock");
        if !parents.iter().any(|held| ptr::addr_eq(Arc::as_ptr(held), Arc::as_ptr(parent))) {
            parents.push(parent.clone());
        }
    }
}

impl<T> Owned<T> {
    /// The live object. Use after `destroy` is the caller's mistake and must not reach the provider.
    #[track_caller]
    pub(crate) fn raw(&self) -> *mut T {
        let raw = self.raw.load(Ordering::Acquire);
        assert!(!raw.is_null(), "a handle was used after {}", self.verb);
        raw
    }

    pub(crate) fn is(&self, raw: *mut T) -> bool {
        !raw.is_null() && self.raw.load(Ordering::Acquire) == raw
    }

    pub(crate) fn is_alive(&self) -> bool {
        !self.raw.load(Ordering::Acquire).is_null()
    }

    /// Reads a public field of the C struct.
    #[track_caller]
    pub(crate) fn field<F>(&self, read: impl FnOnce(&T) -> F) -> F {
        // SAFETY: the object is alive, and the reference ends with this call.
        read(unsafe { &*self.raw() })
    }

    /// Overwrites a public field of the C struct.
    #[track_caller]
    pub(crate) fn set_field<F>(&self, field: fn(&mut T) -> &mut F, value: F) {
        // SAFETY: the object is alive, and the reference ends with this statement.
        *field(unsafe { &mut *self.raw() }) = value;
    }

    /// Overwrites a public field of the C struct while `body` runs, and restores it unless the object is gone.
    pub(crate) fn with_field<F, R>(&self, field: fn(&mut T) -> &mut F, value: F, body: impl FnOnce() -> R) -> R {
        struct Restore<'a, T, F>(&'a Owned<T>, fn(&mut T) -> &mut F, F);
        impl<T, F> Restore<'_, T, F> {
            fn swap(&mut self) {
                if self.0.is_alive() {
                    // SAFETY: the object is alive, and the reference ends with this statement.
                    std::mem::swap(self.1(unsafe { &mut *self.0.raw() }), &mut self.2);
                }
            }
        }
        impl<T, F> Drop for Restore<'_, T, F> {
            fn drop(&mut self) {
                self.swap();
            }
        }
        let mut restore = Restore(self, field, value);
        restore.swap();
        body()
    }

    #[track_caller]
    pub(crate) fn destroy(&self) -> Result<()> {
        let raw = self.raw();
        // SAFETY: `raw` came from the constructor that matches this destructor, and is forgotten on success.
        error::status(self.verb, || unsafe { (self.destructor)(raw) })?;
        self.raw.store(ptr::null_mut(), Ordering::Release);
        Ok(())
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.is_alive()
            && let Err(error) = self.destroy()
        {
            match FAILED_DROP.get() {
                Some(report) => report(error),
                None => tracing::warn!("{error}"),
            }
        }
    }
}

/// An object that libibverbs made.
pub trait Handle {
    /// Destroys the object now, whoever still depends on it. After a refusal it stays usable.
    fn destroy(&self) -> Result<()>;

    /// Whether it has not been destroyed yet.
    fn is_alive(&self) -> bool;
}

/// An object that the kernel knows by a number.
pub trait Corruptible: Handle {
    /// Runs `body` while the `handle` field names no object.
    fn with_corrupt_handle<R>(&self, body: impl FnOnce() -> R) -> R;
}

/// Handles are small numbers that count up within one context, so this one is nobody's.
pub(crate) const NO_SUCH_HANDLE: u32 = 0x7ead_beef;

/// Implements the handle traits for a struct with an `owned` field.
macro_rules! handle {
    ($type:ident) => {
        impl $crate::Handle for $type {
            #[track_caller]
            fn destroy(&self) -> $crate::Result<()> {
                self.owned.destroy()
            }

            fn is_alive(&self) -> bool {
                self.owned.is_alive()
            }
        }

        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                std::sync::Arc::ptr_eq(&self.owned, &other.owned)
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(stringify!($type))
            }
        }
    };
    ($type:ident, corruptible) => {
        $crate::handle::handle!($type);

        impl $crate::Corruptible for $type {
            fn with_corrupt_handle<R>(&self, body: impl FnOnce() -> R) -> R {
                self.owned.with_field(|raw| &mut raw.handle, $crate::handle::NO_SUCH_HANDLE, body)
            }
        }
    };
}
pub(crate) use handle;

/// A C struct with every field zero, which is how verbs' attribute structs start.
pub(crate) fn zeroed<T: Plain>() -> T {
    // SAFETY: `Plain` types hold only integers and raw pointers.
    unsafe { std::mem::zeroed() }
}

/// A C struct filled with a byte that no field should keep, to show fields that a verb leaves unwritten.
pub(crate) fn poisoned<T: Plain>() -> T {
    let mut value = zeroed::<T>();
    // SAFETY: any bytes make a valid `Plain` value.
    unsafe { ptr::write_bytes(&raw mut value, 0xff, 1) };
    value
}

/// A C struct for which any bytes are valid.
pub(crate) trait Plain {}

macro_rules! plain {
    ($($type:ident)*) => { $(impl Plain for rdma_sys::$type {})* };
}
plain!(ibv_ah_attr ibv_cq_init_attr_ex ibv_device_attr ibv_device_attr_ex ibv_gid ibv_gid_entry ibv_port_attr);
plain!(ibv_qp_attr ibv_qp_init_attr ibv_qp_init_attr_ex ibv_send_wr ibv_srq_attr ibv_srq_init_attr_ex ibv_wc);

#[cfg(test)]
mod tests {
    use super::*;

    struct Object {
        handle: u32,
        busy: bool,
        log: Arc<Mutex<Vec<u32>>>,
    }

    unsafe extern "C" fn free(raw: *mut Object) -> c_int {
        // SAFETY: `object` boxed it, and `Owned` frees it once.
        let object = unsafe { Box::from_raw(raw) };
        if object.busy {
            std::mem::forget(object);
            return libc::EBUSY;
        }
        object.log.lock().unwrap().push(object.handle);
        0
    }

    fn object(handle: u32, log: &Arc<Mutex<Vec<u32>>>) -> Arc<Owned<Object>> {
        Owned::new(Box::leak(Box::new(Object { handle, busy: false, log: log.clone() })).into(), "free", free)
    }

    #[test]
    fn a_parent_is_destroyed_after_its_child_and_once() {
        let log = Arc::default();
        let (parent, child) = (object(1, &log), object(2, &log));
        child.hold(&parent);
        drop(parent);
        child.destroy().unwrap();
        drop(child);
        assert_eq!(*log.lock().unwrap(), [2, 1]);
    }

    #[test]
    fn a_refused_destroy_leaves_the_object_as_it_was() {
        let log = Arc::default();
        let owned = object(1, &log);
        let refused = owned.with_field(|object| &mut object.busy, true, || owned.destroy());
        assert_eq!(refused.unwrap_err().code, crate::Errno::EBUSY);
        drop(owned);
        assert_eq!(*log.lock().unwrap(), [1]);
    }

    #[test]
    #[should_panic(expected = "used after free")]
    fn use_after_destroy_stops_before_the_provider() {
        let owned = object(1, &Arc::default());
        owned.destroy().unwrap();
        owned.raw();
    }
}
