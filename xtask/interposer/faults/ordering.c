#include "../interposer.h"

#define KIND "ordering, events, atomics and status"

static void no_fence(struct request *request)
{
	request->wr->send_flags &= ~IBV_SEND_FENCE;
}
FAULT(fence_ignored, "A fenced request starts before an earlier READ has landed",
      .likely = "rdma::ordering", .send = no_fence);

static enum fate overtake(struct cq_note *note, struct ibv_wc *wc)
{
	struct ibv_wc next;

	if (is_good(wc, IBV_WC_RDMA_READ) && !note->held_count && real.poll_cq(note->cq, 1, &next) == 1) {
		note->held[note->held_count++] = *wc;
		*wc = next;
	}
	return DELIVER;
}
FAULT(read_completes_late, "The completion behind a READ overtakes it",
      .likely = "rdma::ordering", .completion = overtake);

static void always_signal(struct request *request)
{
	if (is_inline(request->wr))
		request->wr->send_flags |= IBV_SEND_SIGNALED;
}
FAULT(unsignalled_inline_completes, "Inline requests complete although they are unsignalled",
      .walk = "data", .send = always_signal);

static void add_from_swap_field(struct request *request)
{
	if (request->wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		request->wr->wr.atomic.compare_add = request->wr->wr.atomic.swap;
}
FAULT(add_operand_in_wrong_field, "FETCH_ADD takes its operand from the wrong field",
      .walk = "data", .send = add_from_swap_field);

static void swap_lower_half(struct request *request)
{
	if (request->wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
		request->wr->wr.atomic.swap &= UINT32_MAX;
}
FAULT(swap_value_cut_to_32_bits, "COMPARE_SWAP stores only the lower half", .walk = "data", .send = swap_lower_half);

static enum fate vague_about_retries(struct cq_note *note, struct ibv_wc *wc)
{
	if (wc->status == IBV_WC_RETRY_EXC_ERR)
		wc->status = IBV_WC_GENERAL_ERR;
	return DELIVER;
}
FAULT(dead_peer_is_general_error, "A dead peer gives GENERAL_ERR",
      .likely = "rdma::retries", .completion = vague_about_retries);

static enum fate nak_never_sent(struct cq_note *note, struct ibv_wc *wc)
{
	if (wc->status == IBV_WC_REM_ACCESS_ERR)
		wc->status = IBV_WC_RETRY_EXC_ERR;
	return DELIVER;
}
FAULT(access_error_is_a_timeout, "A bad rkey ends in a timeout", .walk = "protection", .completion = nak_never_sent);

static void never_solicit(struct request *request)
{
	if (request->wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		request->wr->send_flags &= ~IBV_SEND_SOLICITED;
}
FAULT(solicited_write_raises_no_event, "A WRITE with immediate never solicits an event",
      .likely = "channel::solicited", .send = never_solicit);

static int arm_for_any(struct ibv_cq *cq, int solicited_only)
{
	return real.req_notify_cq(cq, 0);
}
FAULT(unsolicited_event_raised, "A CQ that is armed for solicited completions reports any",
      .likely = "channel::solicited", .verbs.req_notify_cq = arm_for_any);

/* One limit stands for all, which is enough for a program with one SRQ at a time. */
static struct { struct ibv_srq *srq; uint32_t limit; } unarmed;

static int modify_without_arming(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	struct ibv_srq_attr none = {0};
	int result = real.modify_srq(srq, attr, mask);

	if (!result && mask & IBV_SRQ_LIMIT && !real.modify_srq(srq, &none, IBV_SRQ_LIMIT))
		unarmed = (__typeof__(unarmed)){srq, attr->srq_limit};
	return result;
}

static int query_as_if_armed(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	int result = real.query_srq(srq, attr);

	if (!result && srq == unarmed.srq)
		attr->srq_limit = unarmed.limit;
	return result;
}
FAULT(srq_limit_event_missing, "An SRQ keeps its limit and never raises the event", .likely = "srq::limit",
      .verbs.modify_srq = modify_without_arming, .verbs.query_srq = query_as_if_armed);
