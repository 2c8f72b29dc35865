#include "../interposer.h"

#define KIND "completion fields"

static enum fate no_length_for_write(struct cq_note *note, struct ibv_wc *wc)
{
	if (is_good(wc, IBV_WC_RECV_RDMA_WITH_IMM))
		wc->byte_len = 0;
	return DELIVER;
}
FAULT(write_imm_length_zero, "The receive of a WRITE with immediate says 0 bytes",
      .likely = "rdma::transfers", .completion = no_length_for_write);

static enum fate half_an_atomic(struct cq_note *note, struct ibv_wc *wc)
{
	if (is_good(wc, IBV_WC_FETCH_ADD) || is_good(wc, IBV_WC_COMP_SWAP))
		wc->byte_len = 4;
	return DELIVER;
}
FAULT(atomic_length_wrong, "Atomics complete with a length of 4",
      .likely = "rdma::atomics", .completion = half_an_atomic);

static enum fate any_immediate_is_a_write(struct cq_note *note, struct ibv_wc *wc)
{
	if (is_good(wc, IBV_WC_RECV) && wc->wc_flags & IBV_WC_WITH_IMM)
		wc->opcode = IBV_WC_RECV_RDMA_WITH_IMM;
	return DELIVER;
}
FAULT(immediate_opcodes_confused, "A SEND with immediate is received as a WRITE with immediate",
      .likely = "rdma::transfers", .completion = any_immediate_is_a_write);

static enum fate no_source_on_srq(struct cq_note *note, struct ibv_wc *wc)
{
	if (is_datagram(wc) && qp_note(wc->qp_num)->qp->srq)
		wc->src_qp = 0;
	return DELIVER;
}
FAULT(srq_datagram_has_no_source, "A UD QP on an SRQ gets no src_qp",
      .likely = "srq::receiving", .completion = no_source_on_srq);

static enum fate header_not_counted(struct cq_note *note, struct ibv_wc *wc)
{
	if (is_datagram(wc))
		wc->byte_len -= sizeof(struct ibv_grh);
	return DELIVER;
}
FAULT(datagram_length_lacks_header, "A datagram's length leaves out the 40 bytes of the GRH",
      .likely = "ud::sizes", .completion = header_not_counted);

static int poll_keeping_flags(struct ibv_cq *cq, int most, struct ibv_wc *wcs)
{
	unsigned callers = most > 0 ? wcs->wc_flags : 0;
	int count = real.poll_cq(cq, most, wcs);

	if (count > 0 && is_good(wcs, IBV_WC_RECV) && !(wcs->wc_flags & IBV_WC_WITH_IMM))
		wcs->wc_flags |= callers;
	return count;
}
FAULT(flags_not_cleared, "wc_flags of a plain receive keeps what the caller's struct held",
      .likely = "rdma::transfers", .verbs.poll_cq = poll_keeping_flags);

static enum fate dirty_slot(struct cq_note *note, struct ibv_wc *wc)
{
	if (is_good(wc, IBV_WC_RDMA_WRITE) && note->polled % 16 == 13)
		wc->opcode = IBV_WC_DRIVER1;
	return DELIVER;
}
FAULT(opcode_from_dirty_slot, "One slot in 16 turns a WRITE's opcode into a driver's own",
      .likely = "rdma::rings", .completion = dirty_slot);

static void swap_immediate(struct request *request)
{
	if (request->wr->opcode == IBV_WR_SEND_WITH_IMM)
		request->wr->imm_data = __builtin_bswap32(request->wr->imm_data);
}
FAULT(immediate_byte_swapped, "The sender swaps the bytes of a SEND's immediate",
      .walk = "data", .send = swap_immediate);

static enum fate short_wr_id(struct cq_note *note, struct ibv_wc *wc)
{
	if (is_good(wc, IBV_WC_RDMA_READ))
		wc->wr_id = (uint32_t)wc->wr_id;
	return DELIVER;
}
FAULT(wr_id_cut_to_32_bits, "A READ's wr_id loses its upper half", .walk = "data", .completion = short_wr_id);
