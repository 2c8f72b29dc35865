//! Protection domains.

use std::sync::Arc;

use rdma_sys as sys;

use crate::Context;
use crate::error::{self, Result};
use crate::handle::{Owned, handle};

/// A protection domain.
#[derive(Clone)]
pub struct Pd {
    pub(crate) owned: Arc<Owned<sys::ibv_pd>>,
}
handle!(Pd, corruptible);

impl Context {
    pub fn alloc_pd(&self) -> Result<Pd> {
        // SAFETY: the context is alive.
        let raw = error::pointer("ibv_alloc_pd", || unsafe { sys::ibv_alloc_pd(self.owned.raw()) })?;
        let owned = Owned::new(raw, "ibv_dealloc_pd", sys::ibv_dealloc_pd);
        owned.hold(&self.owned);
        Ok(Pd { owned })
    }
}

impl Pd {
    pub(crate) fn raw_context(&self) -> *mut sys::ibv_context {
        self.owned.field(|pd| pd.context)
    }

    /// Whether `pd->context` is this context.
    pub fn is_of(&self, context: &Context) -> bool {
        context.owned.is(self.raw_context())
    }

    /// Runs `body` while `pd->context` points at another context.
    pub fn with_context<R>(&self, context: &Context, body: impl FnOnce() -> R) -> R {
        self.owned.with_field(|pd| &mut pd.context, context.owned.raw(), body)
    }
}

/// Implements `is_in` for a handle whose C struct names its PD and context.
macro_rules! in_pd {
    ($type:ident) => {
        impl $type {
            /// Whether the C struct names this PD and its context.
            pub fn is_in(&self, pd: &$crate::Pd) -> bool {
                self.owned.field(|raw| pd.owned.is(raw.pd) && raw.context == pd.raw_context())
            }
        }
    };
}
pub(crate) use in_pd;
