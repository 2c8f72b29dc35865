//! Holds completions against those that the model predicts.

use std::fmt::Display;

use fixtures::{target, wait};
use model::{Completion, Op, Queue, Status};
use verbs::{WcFlags, WcOpcode, WcStatus};

use super::run::{Course, Halt, Watch};

pub const SKIPS_ONE: &str = "one that skips an earlier one";

fn subject(expected: &Completion) -> &'static str {
    match expected.queue {
        Queue::Receive => "RECV",
        Queue::Send => expected.op.map_or("window request", Op::name),
    }
}

fn opcodes(expected: &Completion) -> &'static [WcOpcode] {
    match (expected.queue, expected.op) {
        (Queue::Receive, Some(Op::Write { .. })) => &[WcOpcode::RecvRdmaWithImm],
        (Queue::Receive, _) => &[WcOpcode::Recv],
        (_, Some(Op::Send { .. } | Op::SendWithInv { .. } | Op::SendWithWrongQkey)) => &[WcOpcode::Send],
        (_, Some(Op::Write { .. })) => &[WcOpcode::RdmaWrite],
        (_, Some(Op::Read { .. })) => &[WcOpcode::RdmaRead],
        (_, Some(Op::FetchAdd { .. })) => &[WcOpcode::FetchAdd],
        (_, Some(Op::CompareSwap { .. })) => &[WcOpcode::CompSwap],
        (_, Some(Op::AtomicWrite { .. })) => &[WcOpcode::AtomicWrite],
        (_, None) => &[WcOpcode::BindMw, WcOpcode::LocalInv],
    }
}

fn either(legal: &[impl Display]) -> String {
    legal.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ")
}

impl Watch<'_, '_> {
    /// Waits for one of `all` the step's completions, and checks its fields.
    pub fn completion(&mut self, expected: &Completion, all: &[&Completion]) -> Result<(), Halt> {
        let subject = subject(expected);
        let (check, statuses) = (|| format!("{subject} status"), || either(expected.statuses));
        let mut found = self.look_for(expected, all)?;
        if found.is_none() {
            let limit = self.patience(&check(), &statuses(), "no completion");
            found = wait::within(limit, || self.look_for(expected, all).transpose()).transpose()?;
        }
        let Some((cq, observed)) = found.map(|position| self.arrived[position]) else {
            return self.mismatch(
                Course::Lost,
                &check(),
                statuses(),
                "no completion",
                format_args!("on {}", expected.qp),
            );
        };
        let status = observed.status.to_string();
        if !expected.statuses.iter().any(|legal| <&str>::from(legal) == status) {
            let both_fail = observed.status != WcStatus::Success && !expected.statuses.contains(&Status::Success);
            let course = if both_fail { Course::Kept } else { Course::Lost };
            self.mismatch(course, &check(), statuses(), status, format_args!("on {}", expected.qp))?;
        }
        let (qp_num, own_cq) = (self.objects.qp(expected.qp).qp_num(), self.objects.cq_of(expected.qp, expected.queue));
        self.same(subject, "CQ", cq, own_cq)?;
        self.same(subject, "qp_num", observed.qp_num, qp_num)?;
        if observed.status == WcStatus::Success { self.fields(expected, &observed) } else { Ok(()) }
    }

    /// The fields that only a successful completion defines.
    fn fields(&mut self, expected: &Completion, observed: &verbs::Completion) -> Result<(), Halt> {
        let (subject, legal) = (subject(expected), opcodes(expected));
        if !legal.contains(&observed.opcode) {
            self.mismatch(Course::Kept, &format!("{subject} opcode"), either(legal), observed.opcode, "")?;
        }
        if let Some(wanted) = expected.byte_len.filter(|wanted| *wanted != observed.byte_len) {
            let (check, seen) = (format!("{subject} byte_len"), observed.byte_len);
            let words = if seen < wanted { "too small" } else { "too large" };
            self.mismatch(Course::Lost, &check, "the message's length", words, format_args!("{seen}, not {wanted}"))?;
        }
        if expected.queue == Queue::Send {
            return Ok(());
        }
        let mut flags = WcFlags::empty();
        match expected.op {
            Some(Op::Send { imm: Some(imm) } | Op::Write { imm: Some(imm), .. }) => {
                flags = WcFlags::WITH_IMM;
                self.same(subject, "imm_data", observed.imm_data, imm)?;
            }
            Some(Op::SendWithInv { mw }) => {
                flags = WcFlags::WITH_INV;
                self.same(subject, "invalidated_rkey", observed.invalidated_rkey, self.objects.latest_rkey(mw))?;
            }
            _ => {}
        }
        let mut defined = WcFlags::WITH_IMM | WcFlags::WITH_INV;
        if let Some(source) = expected.source {
            defined |= WcFlags::GRH;
            flags.set(WcFlags::GRH, target().address.ah_attr().grh.is_some());
            self.same(subject, "src_qp", observed.src_qp, self.objects.qp(source).qp_num())?;
        }
        match observed.wc_flags & defined {
            seen if seen == flags => Ok(()),
            seen => self.mismatch(Course::Kept, &format!("{subject} wc_flags"), flags, seen, ""),
        }
    }

    /// Compares values that change from run to run, and so are no part of the symptom.
    fn same<T: PartialEq + Display>(&mut self, subject: &str, field: &str, seen: T, wanted: T) -> Result<(), Halt> {
        if seen == wanted {
            return Ok(());
        }
        self.mismatch(
            Course::Kept,
            &format!("{subject} {field}"),
            "the same",
            "another",
            format_args!("{seen}, not {wanted}"),
        )
    }

    fn look_for(&mut self, expected: &Completion, all: &[&Completion]) -> Result<Option<usize>, Halt> {
        let position = |watch: &Self| watch.arrived.iter().position(|(_, arrived)| arrived.wr_id == expected.wr_id);
        if position(self).is_none() {
            self.nothing_else(all)?;
        }
        Ok(position(self))
    }

    /// Empties every CQ. Each completion must be one of `all`, new, and the next of its queue.
    pub fn nothing_else(&mut self, all: &[&Completion]) -> Result<(), Halt> {
        loop {
            let polled = self.objects.poll();
            let Some((cq, polled)) = self.succeeds(polled)? else { return Ok(()) };
            let has_come = |wr_id| self.arrived.iter().any(|(_, arrived)| arrived.wr_id == wr_id);
            let trouble = match all.iter().position(|expected| expected.wr_id == polled.wr_id) {
                _ if has_come(polled.wr_id) => Some("one that came before"),
                None if self.prediction.wr_ids.contains(&polled.wr_id) => Some("one for a request that is due none"),
                None => Some("one with an unexpected wr_id"),
                Some(position) => {
                    let lane = |completion: &Completion| (completion.qp, completion.queue);
                    let mut ahead = all[..position].iter().filter(|earlier| lane(earlier) == lane(all[position]));
                    ahead.any(|earlier| !has_come(earlier.wr_id)).then_some(SKIPS_ONE)
                }
            };
            if let Some(trouble) = trouble {
                let detail = format!("on {cq}: wr_id {:#x}, {}", polled.wr_id, polled.status);
                return self.mismatch(Course::Lost, "next completion", "one that is due", trouble, detail);
            }
            self.arrived.push((cq, polled));
        }
    }
}
