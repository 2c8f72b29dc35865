//! Completion queues, classic and extended.

use std::ptr::{self, NonNull};
use std::sync::Arc;

use rdma_sys as sys;

use crate::calls::noted;
use crate::error::{self, Result};
use crate::handle::{Owned, handle, zeroed};
use crate::{Channel, Context, CqFlags, WcFields, inlines};

/// What a CQ is made from. The numbers are signed so that illegal ones can be asked for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CqInit {
    pub cqe: i32,
    pub channel: Option<Channel>,
    pub comp_vector: i32,
    pub cq_context: usize,
    /// Extended CQs only.
    pub fields: WcFields,
    /// Extended CQs only.
    pub flags: CqFlags,
}

impl CqInit {
    /// A CQ of `cqe` entries without a channel.
    pub fn sized(cqe: i32) -> Self {
        Self { cqe, ..Self::default() }
    }

    fn raw_channel(&self) -> *mut sys::ibv_comp_channel {
        self.channel.as_ref().map_or(ptr::null_mut(), |channel| channel.owned.raw())
    }
}

/// Which completion an armed CQ reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notify {
    Any,
    Solicited,
}

/// A completion queue.
#[derive(Clone)]
pub struct Cq {
    pub(crate) owned: Arc<Owned<sys::ibv_cq>>,
    /// Present on an extended CQ.
    pub(crate) fields: Option<WcFields>,
}
handle!(Cq, corruptible);

impl Context {
    pub fn create_cq(&self, init: &CqInit) -> Result<Cq> {
        let (cq_context, channel) = (init.cq_context as *mut _, init.raw_channel());
        // SAFETY: the context and any channel are alive.
        let create =
            || unsafe { sys::ibv_create_cq(self.owned.raw(), init.cqe, cq_context, channel, init.comp_vector) };
        Ok(self.adopt_cq(error::pointer("ibv_create_cq", create)?, init, None))
    }

    /// Makes an extended CQ. Whatever the provider writes to the numbers in its attributes shows in `init`.
    pub fn create_cq_ex(&self, init: &mut CqInit) -> Result<Cq> {
        let mut attr = sys::ibv_cq_init_attr_ex {
            cqe: init.cqe as u32,
            cq_context: init.cq_context as *mut _,
            channel: init.raw_channel(),
            comp_vector: init.comp_vector as u32,
            wc_flags: init.fields.bits().into(),
            flags: init.flags.bits(),
            ..zeroed()
        };
        if !init.flags.is_empty() {
            attr.comp_mask = sys::ibv_cq_init_attr_mask::IBV_CQ_INIT_ATTR_MASK_FLAGS.0;
        }
        let asked = init.fields;
        // SAFETY: the context and any channel are alive, and `attr` outlives the call.
        let raw =
            error::pointer("ibv_create_cq_ex", || unsafe { inlines::ibv_create_cq_ex(self.owned.raw(), &mut attr) });
        (init.cqe, init.comp_vector) = (attr.cqe as i32, attr.comp_vector as i32);
        init.fields = WcFields::from_bits_retain(attr.wc_flags as u32);
        let extended = raw?.as_ptr();
        // SAFETY: the function only casts.
        let raw =
            NonNull::new(unsafe { noted!(inlines::ibv_cq_ex_to_cq(extended)) }).expect("a cast keeps the address");
        Ok(self.adopt_cq(raw, init, Some(asked)))
    }

    fn adopt_cq(&self, raw: NonNull<sys::ibv_cq>, init: &CqInit, fields: Option<WcFields>) -> Cq {
        let owned = Owned::new(raw, "ibv_destroy_cq", sys::ibv_destroy_cq);
        if let Some(channel) = &init.channel {
            owned.hold(&channel.owned);
        }
        owned.hold(&self.owned);
        Cq { owned, fields }
    }
}

impl Cq {
    /// How many completions it holds at least.
    pub fn cqe(&self) -> i32 {
        self.owned.field(|cq| cq.cqe)
    }

    pub fn is_extended(&self) -> bool {
        self.fields.is_some()
    }

    /// Whether the C struct names this context, and the channel and `cq_context` of `init`.
    pub fn is_made_from(&self, context: &Context, init: &CqInit) -> bool {
        self.owned.field(|cq| {
            context.owned.is(cq.context)
                && cq.channel == init.raw_channel()
                && cq.cq_context as usize == init.cq_context
        })
    }

    pub fn req_notify(&self, on: Notify) -> Result<()> {
        let solicited_only = (on == Notify::Solicited).into();
        // SAFETY: the CQ is alive.
        error::status("ibv_req_notify_cq", || unsafe { inlines::ibv_req_notify_cq(self.owned.raw(), solicited_only) })
    }

    pub fn resize(&self, cqe: i32) -> Result<()> {
        // SAFETY: the CQ is alive.
        error::status("ibv_resize_cq", || unsafe { sys::ibv_resize_cq(self.owned.raw(), cqe) })
    }

    /// Holds events back until `cq_count` completions or `cq_period` microseconds have gathered.
    pub fn moderate(&self, cq_count: u16, cq_period: u16) -> Result<()> {
        let attr_mask = sys::ibv_cq_attr_mask::IBV_CQ_ATTR_MODERATE.0;
        let mut attr = sys::ibv_modify_cq_attr { attr_mask, moderate: sys::ibv_moderate_cq { cq_count, cq_period } };
        // SAFETY: the CQ is alive, and `attr` outlives the call.
        error::status("ibv_modify_cq", || unsafe { inlines::ibv_modify_cq(self.owned.raw(), &mut attr) })
    }
}
