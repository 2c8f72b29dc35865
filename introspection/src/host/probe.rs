//! Finds a device's features: from its capabilities, and where none tells, by trying.

use verbs::{
    Access, AtomicCap, Context, CqInit, DeviceCaps, Memory, Pd, QpInit, QpType, Rereg, ReregError, SendOps, WcFields,
};

use super::loopback::ONE_REQUEST;
use crate::{Feature, Features};

/// Only "not implemented" means absent. Any other refusal is for a case to report, and a skip would hide it.
fn is_implemented<T>(attempt: verbs::Result<T>) -> bool {
    !attempt.is_err_and(|error| error.code.means_unsupported())
}

pub(super) fn features(context: &Context) -> verbs::Result<Features> {
    let attr = context.query_device()?;
    let pd = context.alloc_pd()?;
    let cq = context.create_cq(&CqInit::sized(2))?;

    let advertises = |caps| attr.device_cap_flags.intersects(caps);
    let type2 = DeviceCaps::MEM_WINDOW_TYPE_2A | DeviceCaps::MEM_WINDOW_TYPE_2B;
    let qp = |qp_type| QpInit::new(qp_type, &cq, ONE_REQUEST);
    let posts = |ops| is_implemented(pd.create_qp_ex(&qp(QpType::Rc), ops));
    let extended_cq = |fields| is_implemented(context.create_cq_ex(&mut CqInit { fields, ..CqInit::sized(2) }));

    let has = |feature| match feature {
        Feature::Uc => is_implemented(pd.create_qp(&qp(QpType::Uc))),
        Feature::Ud => is_implemented(pd.create_qp(&qp(QpType::Ud))),
        Feature::Atomics => attr.atomic_cap != AtomicCap::None,
        Feature::AtomicWrite => {
            verbs::built_with_atomic_write()
                && context.advertises_atomic_write() == Ok(true)
                && posts(SendOps::ATOMIC_WRITE)
        }
        Feature::Srq => attr.max_srq > 0,
        Feature::SrqResize => advertises(DeviceCaps::SRQ_RESIZE),
        Feature::CqResize => is_implemented(context.create_cq(&CqInit::sized(2)).and_then(|cq| cq.resize(16))),
        Feature::ExtendedCq => extended_cq(WcFields::empty()),
        Feature::WrApi => posts(SendOps::SEND),
        Feature::WindowType1 => advertises(DeviceCaps::MEM_WINDOW),
        Feature::WindowType2 => advertises(type2),
        Feature::WindowType2B => advertises(DeviceCaps::MEM_WINDOW_TYPE_2B),
        Feature::WindowAtomics => attr.atomic_cap != AtomicCap::None && advertises(DeviceCaps::MEM_WINDOW | type2),
        Feature::ReregMr => reregisters(&pd),
        Feature::Multicast => attr.max_mcast_grp > 0,
        Feature::CompletionTimestamp => extended_cq(WcFields::COMPLETION_TIMESTAMP),
        Feature::WallclockTimestamp => extended_cq(WcFields::COMPLETION_TIMESTAMP_WALLCLOCK),
        Feature::QpResize => advertises(DeviceCaps::RESIZE_MAX_WR),
        // No capability tells, and a refusal looks like any other. A profile switches these off.
        Feature::Sqd | Feature::ZeroBasedMr | Feature::ZeroLengthMr | Feature::EmptySgl => true,
        Feature::RdmaCm => false,
    };
    Ok(Feature::all().filter(|&feature| has(feature)).collect())
}

fn reregisters(pd: &Pd) -> bool {
    let region = Memory::new(1).ok().and_then(|memory| pd.reg_mr(&memory, 0, 1, Access::LOCAL_WRITE).ok());
    let change = Rereg { access: Some(Access::LOCAL_WRITE | Access::REMOTE_READ), ..Rereg::default() };
    !matches!(region.map(|mr| mr.rereg(change)), Some(Err(ReregError::Command(errno))) if errno.means_unsupported())
}
