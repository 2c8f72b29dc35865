#include "../interposer.h"

#define KIND "CQ resize"

/* Resizes, and takes up to `most` of the completions that were waiting. */
static int resize_and_take(struct ibv_cq *cq, int cqe, int most, int *result)
{
	*result = real.resize_cq(cq, cqe);
	return *result ? 0 : real.poll_cq(cq, most, cq_note(cq)->held);
}

static int resize_losing_one(struct ibv_cq *cq, int cqe)
{
	int result;

	resize_and_take(cq, cqe, 1, &result);
	return result;
}
FAULT(resize_loses_a_completion, "The oldest waiting completion is not copied",
      .likely = "cq::resize", .verbs.resize_cq = resize_losing_one);

/* Held completions go out last first. */
static int resize_reordering(struct ibv_cq *cq, int cqe)
{
	int result;

	cq_note(cq)->held_count = resize_and_take(cq, cqe, 2, &result);
	return result;
}
FAULT(resize_reorders_completions, "The two oldest waiting completions change places",
      .likely = "cq::resize", .verbs.resize_cq = resize_reordering);

static int resize_in_name_only(struct ibv_cq *cq, int cqe)
{
	int old = cq->cqe, result = real.resize_cq(cq, cqe), promised = cq->cqe;

	if (!result && promised > old && !real.resize_cq(cq, old))
		cq->cqe = promised;
	return result;
}
FAULT(resized_cq_overruns_early, "The hardware goes on with the old size, and overruns",
      .likely = "cq::resize", .verbs.resize_cq = resize_in_name_only);

static int resize_losing_doorbell(struct ibv_cq *cq, int cqe)
{
	int result = real.resize_cq(cq, cqe);

	cq_note(cq)->state |= !result;
	return result;
}

static int arm_unless_resized(struct ibv_cq *cq, int solicited_only)
{
	return cq_note(cq)->state ? 0 : real.req_notify_cq(cq, solicited_only);
}
FAULT(resized_cq_cannot_be_armed, "After a resize, requests for an event are dropped", .likely = "channel::arming",
      .verbs.resize_cq = resize_losing_doorbell, .verbs.req_notify_cq = arm_unless_resized);
