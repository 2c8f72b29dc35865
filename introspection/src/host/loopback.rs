//! One send between two RC QPs of a port: the proof that an address works.

use std::error::Error;
use std::thread;
use std::time::{Duration, Instant};

use verbs::{
    Access, Context, CqInit, Memory, Qp, QpAttr, QpCaps, QpInit, QpMask, QpState, QpType, RecvWr, SendOp, SendWr, Sge,
    WcStatus,
};

use super::Route;

const BYTES: u32 = 64;
/// 4.096 µs × 2¹⁶. With 7 retries, an address that leads nowhere gives RETRY_EXC_ERR after about 2 s.
const ACK_TIMEOUT: u8 = 16;
/// For a driver that does not even give that.
const PATIENCE: Duration = Duration::from_secs(10);

/// The smallest useful QP.
pub(super) const ONE_REQUEST: QpCaps =
    QpCaps { max_send_wr: 1, max_recv_wr: 1, max_send_sge: 1, max_recv_sge: 1, max_inline_data: 0 };

/// Succeeds once the message is received. What it holds is not looked at: judging that is the cases' job.
pub(super) fn send(context: &Context, route: Route) -> Result<(), Box<dyn Error>> {
    let pd = context.alloc_pd()?;
    let memory = Memory::new(2 * BYTES as usize)?;
    let mr = pd.reg_mr(&memory, 0, 2 * BYTES as usize, Access::LOCAL_WRITE)?;
    let (send_cq, recv_cq) = (context.create_cq(&CqInit::sized(2))?, context.create_cq(&CqInit::sized(2))?);
    let sender = pd.create_qp(&QpInit::new(QpType::Rc, &send_cq, ONE_REQUEST))?;
    let receiver = pd.create_qp(&QpInit::new(QpType::Rc, &recv_cq, ONE_REQUEST))?;
    connect(&sender, &receiver, route)?;
    connect(&receiver, &sender, route)?;

    let piece = |offset: u32| vec![Sge { addr: memory.addr() + u64::from(offset), length: BYTES, lkey: mr.lkey() }];
    receiver.post_recv(&[RecvWr { wr_id: 0, sges: piece(BYTES) }])?;
    sender.post_send(&[SendWr::new(0, SendOp::Send, piece(0))])?;

    let deadline = Instant::now() + PATIENCE;
    loop {
        let is_last_look = Instant::now() > deadline;
        match (recv_cq.poll_one()?.map(|it| it.status), send_cq.poll_one()?.map(|it| it.status)) {
            (Some(WcStatus::Success), _) => return Ok(()),
            (Some(status), _) => return Err(format!("the receive ended with {status}").into()),
            (_, Some(status)) if status != WcStatus::Success => {
                return Err(format!("the send ended with {status}").into());
            }
            _ if is_last_look => return Err(format!("nothing arrived in {PATIENCE:?}").into()),
            _ => thread::sleep(Duration::from_micros(200)),
        }
    }
}

fn connect(qp: &Qp, peer: &Qp, route: Route) -> verbs::Result<()> {
    let attr = QpAttr {
        port_num: route.address.port,
        pkey_index: route.pkey_index,
        ah_attr: route.address.ah_attr(),
        path_mtu: route.mtu,
        dest_qp_num: peer.qp_num(),
        timeout: ACK_TIMEOUT,
        retry_cnt: 7,
        rnr_retry: 6,
        min_rnr_timer: 12,
        ..QpAttr::default()
    };
    let path = QpMask::AV | QpMask::PATH_MTU | QpMask::DEST_QPN;
    let retries = QpMask::TIMEOUT | QpMask::RETRY_CNT | QpMask::RNR_RETRY;
    let steps = [
        (QpState::Init, QpMask::PORT | QpMask::PKEY_INDEX | QpMask::ACCESS_FLAGS),
        (QpState::Rtr, path | QpMask::RQ_PSN | QpMask::MAX_DEST_RD_ATOMIC | QpMask::MIN_RNR_TIMER),
        (QpState::Rts, retries | QpMask::SQ_PSN | QpMask::MAX_QP_RD_ATOMIC),
    ];
    steps.into_iter().try_for_each(|(qp_state, mask)| qp.modify(&QpAttr { qp_state, ..attr }, mask | QpMask::STATE))
}
