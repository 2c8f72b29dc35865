#include "../interposer.h"

#define KIND "destroy, reset and flush"

/* Takes the CQ's oldest completion if it is another QP's. The QP's own are cleaned away, as a driver may do. */
static bool take_anothers(struct ibv_cq *cq, uint32_t qp_num, struct ibv_wc *wc)
{
	bool has_cleaned = false;

	while (real.poll_cq(cq, 1, wc) == 1) {
		if (wc->qp_num == qp_num) {
			has_cleaned = true;
			continue;
		}
		if (has_cleaned)
			return true;
		cq_note(cq)->held[0] = *wc;
		cq_note(cq)->held_count = 1;
		break;
	}
	return false;
}

static int destroy_cleaning_too_much(struct ibv_qp *qp)
{
	struct ibv_cq *cq = qp->send_cq;
	uint32_t qp_num = qp->qp_num;
	struct ibv_wc lost;
	int result = real.destroy_qp(qp);

	if (!result && !cq_note(cq)->held_count)
		take_anothers(cq, qp_num, &lost);
	return result;
}
FAULT(destroy_loses_anothers_completion, "Cleaning a destroyed QP's completions takes a neighbour's with them",
      .likely = "cq::sharing", .verbs.destroy_qp = destroy_cleaning_too_much);

static int reset_repeating(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct cq_note *note = cq_note(qp->send_cq);
	int result = real.modify_qp(qp, attr, mask);
	bool was_reset = !result && mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RESET;

	if (was_reset && !note->held_count && take_anothers(qp->send_cq, qp->qp_num, &note->held[1])) {
		note->held[0] = note->held[1];
		note->held_count = 2;
	}
	return result;
}
FAULT(reset_doubles_anothers_completion, "Cleaning a reset QP's completions leaves a neighbour's there twice",
      .likely = "cq::sharing", .verbs.modify_qp = reset_repeating);

static int poll_failing_on_orphans(struct ibv_cq *cq, int most, struct ibv_wc *wcs)
{
	int count = real.poll_cq(cq, most, wcs);

	for (int i = 0; i < count; i++)
		if (!qp_note(wcs[i].qp_num))
			return -2;
	return count;
}
FAULT(orphan_completion_fails_poll, "A completion of a destroyed QP makes ibv_poll_cq fail",
      .likely = "cq::sharing", .verbs.poll_cq = poll_failing_on_orphans);

static enum fate flush_with_stale_id(struct cq_note *note, struct ibv_wc *wc)
{
	uint64_t previous = note->state;

	note->state = wc->status == IBV_WC_WR_FLUSH_ERR ? wc->wr_id : 0;
	if (note->state && previous)
		wc->wr_id = previous;
	return DELIVER;
}
FAULT(flush_repeats_wr_id, "Each flushed request but the first gets the wr_id of the one before",
      .likely = "qp::flush", .completion = flush_with_stale_id);
