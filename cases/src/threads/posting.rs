//! Threads that share a work queue or a CQ.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fixtures::prelude::*;
use verbs::{Completion, Cq, RecvWr, SendOp, SendWr};

use super::together;

const THREADS: usize = 4;

/// Polls `cq` until all threads together have `total` completions, and returns this thread's.
fn poll_share(cq: &Cq, taken: &AtomicUsize, total: usize) -> Vec<Completion> {
    let mut share = Vec::new();
    let is_done = || taken.load(Relaxed) >= total;
    while let Some(Some(wc)) = wait::within(wait::floor(), || match cq.poll_one().must() {
        None => is_done().then_some(None),
        found => Some(found),
    }) {
        share.push(wc);
        if taken.fetch_add(1, Relaxed) > total {
            break;
        }
    }
    share
}

/// Checks that the completions are successes, and have each `wr_id` below `total` once.
#[track_caller]
fn answer_each_once(completions: &[Completion], total: usize) {
    holds("every completion is a success", completions.iter().all(|wc| wc.status == Success));
    expect("completions", completions.len()).is_same_as(total);
    let wr_ids: BTreeSet<_> = completions.iter().map(|wc| wc.wr_id).collect();
    holds("each request completes once", wr_ids.into_iter().eq(0..total as u64));
}

/// Posts `each` receives and then as many SENDs from every thread, one call for each, numbered by thread and turn.
fn post_from_threads(pair: &Pair, api: PostApi, each: usize) -> (Buffer, Buffer) {
    let (source, sink) = pair.buffers(Op::Send, 8);
    sink.may_change();
    let numbers = |thread: usize| (thread * each..(thread + 1) * each).map(|number| number as u64);
    together(THREADS, |thread| {
        for wr_id in numbers(thread) {
            let receive = [RecvWr { wr_id, sges: vec![sink.sge()] }];
            match &pair.remote.srq {
                Some(srq) => srq.post_recv(&receive).must(),
                None => pair.remote.qp.post_recv(&receive).must(),
            }
        }
        for wr_id in numbers(thread) {
            let send = [SendWr::new(wr_id, SendOp::SendWithImm { imm: wr_id as u32 }, vec![source.sge()])];
            match api {
                Classic => pair.local.qp.post_send(&send).must(),
                Wr => pair.local.qp.post_wr(&send).must(),
            }
        }
    });
    (source, sink)
}

/// When threads post to one QP at once, every request runs once, and each thread's run in its order.
#[conformance(required)]
#[case::receive_queue(|setup| setup)]
#[case::srq(Setup::with_srq)]
fn threads_post_to_one_qp(#[case] receiving: fn(Setup) -> Setup, #[values(Classic, Wr)] api: PostApi) {
    let each = scaled(250, 50);
    let total = THREADS * each;
    let pair = receiving(Setup::of(Rc).posting(api).depth(total as u32).sges(1)).connect();
    let _buffers = post_from_threads(&pair, api, each);

    step("sends", || answer_each_once(&poll_share(&pair.local.send_cq, &AtomicUsize::new(0), total), total));
    let received = poll_share(&pair.remote.recv_cq, &AtomicUsize::new(0), total);
    step("receives", || answer_each_once(&received, total));
    for thread in 0..THREADS {
        let own = received.iter().map(|wc| wc.imm_data as usize).filter(|number| number / each == thread);
        holds("a thread's messages arrive once and in its order", own.eq(thread * each..(thread + 1) * each));
    }
}

/// When threads poll one CQ at once, each completion goes to exactly one of them.
#[conformance(required)]
fn threads_poll_one_cq(#[values(PollApi::Classic, PollApi::Extended)] poll: PollApi) {
    let setup = Setup::of(Rc).polling(poll).sges(1);
    let total = setup.nic().limits().max_qp_wr.min(2000) as usize;
    let end = setup.clone().caps(|cap| cap.max_recv_wr = total as u32).end(&setup.nic().domain("local"));
    end.bring_to(QpState::Rts);
    // Flushing fills the CQ faster than traffic can, so that the threads really contend.
    let sink = end.buffer(8);
    let receives: Vec<_> = (0..total as u64).map(|wr_id| RecvWr { wr_id, sges: vec![sink.sge()] }).collect();
    end.qp.post_recv(&receives).must();
    end.move_to(QpState::Error);

    let taken = AtomicUsize::new(0);
    let shares = together(THREADS, |_| poll_share(&end.recv_cq, &taken, total));
    for share in &shares {
        holds("a thread sees completions in order", share.is_sorted_by(|earlier, later| earlier.wr_id < later.wr_id));
    }
    let mut wr_ids: Vec<_> = shares.iter().flatten().map(|wc| wc.wr_id).collect();
    wr_ids.sort_unstable();
    holds("each completion goes to one thread", wr_ids.into_iter().eq(0..total as u64));
}

/// Fetch-and-adds that threads make on one word through their own QPs never see the same value.
#[conformance(required, needs = [Atomics])]
fn threads_add_to_one_word(nic: Nic) {
    let each = scaled(1000, 100);
    let (local, remote) = (nic.domain("local"), nic.domain("remote"));
    let (word, setup) = (remote.buffer(8), Setup::on(&nic, Rc).depth(each as u32).sges(1));
    word.set_word(0);
    let pairs: Vec<_> = (0..THREADS).map(|_| (setup.connect_in(&local, &remote), local.buffer(8 * each))).collect();

    let seen = together(THREADS, |thread| {
        let (pair, results) = &pairs[thread];
        results.may_change();
        let slots: Vec<_> = (0..each).map(|turn| results.slice(8 * turn, 8)).collect();
        let add = |(turn, slot): (usize, &Buffer)| {
            SendWr::new(turn as u64, SendOp::FetchAdd { at: word.remote(), add: 1 }, vec![slot.sge()])
        };
        pair.local.qp.post_send(&slots.iter().enumerate().map(add).collect::<Vec<_>>()).must();
        answer_each_once(&poll_share(&pair.local.send_cq, &AtomicUsize::new(0), each), each);
        slots.iter().map(Buffer::word).collect::<Vec<_>>()
    });
    let total = (THREADS * each) as u64;
    holds("each value is fetched once", BTreeSet::from_iter(seen.into_iter().flatten()).into_iter().eq(0..total));
    word.holds_word(total);
}
