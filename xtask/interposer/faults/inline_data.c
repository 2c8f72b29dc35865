#include "../interposer.h"

#define KIND "inline data"

static void first_piece_only(struct request *request)
{
	if (take_inline(request))
		request->wr->num_sge = 1;
}
FAULT(inline_first_piece_only, "Only the first SGE of an inline request is sent",
      .walk = "data", .send = first_piece_only);

static void offset_not_advanced(struct request *request)
{
	struct ibv_send_wr *wr = request->wr;

	if (take_inline(request) && wr->num_sge > 1)
		memmove(request->bytes, (void *)(uintptr_t)wr->sg_list[1].addr, wr->sg_list[1].length);
}
FAULT(inline_offset_not_advanced, "The second inline SGE is copied over the first",
      .walk = "data", .send = offset_not_advanced);

static void torn_at_boundary(struct request *request)
{
	/* After the headers, so much is left of the first 64 bytes. */
	const uint32_t first_segment = 44;

	if (take_inline(request) && length_of(request->wr) > first_segment)
		request->bytes[first_segment] ^= 0x80;
}
FAULT(inline_torn_at_64_bytes, "Inline data is damaged where the request crosses a 64-byte boundary",
      .walk = "data", .send = torn_at_boundary);

static void pushed_badly(struct request *request)
{
	uint32_t length = length_of(request->wr);

	if (!request->previous && !request->wr->next && length < 16 && length % 4 && take_inline(request))
		request->bytes[length - 1] ^= 1;
}
FAULT(small_inline_corrupted, "A lone inline payload of a few odd bytes has its last bit flipped",
      .walk = "data", .send = pushed_badly);

/* Posts the chain up to the first inline request that is over the limit, by a count in whole `unit`s. */
static int post_within_limit(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **bad_wr, uint32_t unit,
			     bool adds_up)
{
	uint32_t used = 0, limit = qp_note(qp->qp_num)->cap.max_inline_data;

	for (struct ibv_send_wr **link = &chain; *link; link = &(*link)->next) {
		if (!is_inline(*link))
			continue;
		used = (adds_up ? used : 0) + (length_of(*link) + unit - 1) / unit * unit;
		if (used > limit) {
			*bad_wr = *link;
			*link = NULL;
			struct ibv_send_wr *earlier;
			int result = chain ? real.post_send(qp, chain, &earlier) : 0;

			if (result)
				*bad_wr = earlier;
			return result ?: EINVAL;
		}
	}
	return real.post_send(qp, chain, bad_wr);
}

static int post_adding_up(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **bad_wr)
{
	return post_within_limit(qp, chain, bad_wr, 1, true);
}
FAULT(inline_length_accumulates, "The inline lengths of a chain are added up before the limit is checked",
      .likely = "rdma::inline", .verbs.post_send = post_adding_up);

static int post_rounding_up(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **bad_wr)
{
	return post_within_limit(qp, chain, bad_wr, 16, false);
}
FAULT(inline_length_rounded_up, "An inline length is rounded up to 16 before the limit is checked",
      .likely = "rdma::inline", .verbs.post_send = post_rounding_up);

static __thread struct { uint64_t wr_id; uint8_t *into; uint32_t length; } small_read;

static void remember_small_read(struct request *request)
{
	struct ibv_send_wr *wr = request->wr;

	if (wr->wr_id == small_read.wr_id)
		small_read.length = 0;
	if (wr->opcode == IBV_WR_RDMA_READ && wr->num_sge == 1 && length_of(wr) > 8 && length_of(wr) <= 64)
		small_read = (__typeof__(small_read)){wr->wr_id, (uint8_t *)(uintptr_t)wr->sg_list->addr, length_of(wr)};
}

static enum fate copy_from_wrong_offset(struct cq_note *note, struct ibv_wc *wc)
{
	if (is_good(wc, IBV_WC_RDMA_READ) && small_read.length && wc->wr_id == small_read.wr_id) {
		memmove(small_read.into, small_read.into + 8, small_read.length - 8);
		small_read.length = 0;
	}
	return DELIVER;
}
FAULT(small_read_misplaced, "A READ that fits into its CQE is copied out from the wrong offset",
      .walk = "data", .send = remember_small_read, .completion = copy_from_wrong_offset);
