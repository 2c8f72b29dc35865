#include "../interposer.h"

#define KIND "creation limits"

static struct ibv_qp *create_clamping_depth(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	struct ibv_device_attr device;

	if (!ibv_query_device(pd->context, &device) && init->cap.max_send_wr > (uint32_t)device.max_qp_wr)
		init->cap.max_send_wr = device.max_qp_wr;
	return real.create_qp(pd, init);
}
FAULT(depth_silently_reduced, "A send queue above max_qp_wr is silently made smaller",
      .likely = "qp::sizes", .verbs.create_qp = create_clamping_depth);

static struct ibv_qp *create_needing_send_queue(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	if (init->cap.max_send_wr)
		return real.create_qp(pd, init);
	errno = ENOMEM;
	return NULL;
}
FAULT(no_send_queue_is_out_of_memory, "A QP without a send queue is refused with ENOMEM",
      .likely = "qp::sizes", .verbs.create_qp = create_needing_send_queue);

static struct ibv_cq *create_without_errno(struct ibv_context *context, int cqe, void *cq_context,
					   struct ibv_comp_channel *channel, int vector)
{
	int before = errno;
	struct ibv_cq *cq = real.create_cq(context, cqe, cq_context, channel, vector);

	if (cqe <= 0)
		errno = before;
	return cq;
}
FAULT(bad_cq_size_leaves_errno, "A CQ of no entries is refused without setting errno",
      .likely = "cq::creation", .verbs.create_cq = create_without_errno);
