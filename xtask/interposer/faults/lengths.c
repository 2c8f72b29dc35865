#include "../interposer.h"

#define KIND "zero and odd lengths"

static void empty_means_one(struct request *request)
{
	struct ibv_send_wr *wr = request->wr;

	for (int i = 0; i < wr->num_sge && wr->opcode == IBV_WR_SEND && !is_inline(wr); i++)
		wr->sg_list[i].length = wr->sg_list[i].length ?: 1;
}
FAULT(empty_sge_sends_a_byte, "An empty SGE reaches the hardware as an ordinary segment",
      .walk = "data", .send = empty_means_one);

static int up_to_first_empty(const struct ibv_sge *list, int count)
{
	int used = 0;

	while (used < count && list[used].length)
		used++;
	return used;
}

static void gather_ends_early(struct request *request)
{
	request->wr->num_sge = up_to_first_empty(request->wr->sg_list, request->wr->num_sge);
}
FAULT(empty_sge_ends_gather_list, "An empty SGE ends a gather list", .walk = "data", .send = gather_ends_early);

static void scatter_ends_early(struct ibv_recv_wr *wr)
{
	wr->num_sge = up_to_first_empty(wr->sg_list, wr->num_sge);
}
FAULT(empty_sge_ends_receive_list, "An empty SGE ends a receive's list", .walk = "data", .receive = scatter_ends_early);

static void inherit_list(struct request *request)
{
	struct ibv_send_wr *wr = request->wr, *previous = request->previous;

	if (wr->num_sge == 0 && wr->opcode == IBV_WR_SEND && previous) {
		wr->sg_list = previous->sg_list;
		wr->num_sge = previous->num_sge;
	}
}
FAULT(no_sges_takes_previous_length, "A SEND without SGEs takes those of the request before it",
      .likely = "rdma::lists", .send = inherit_list);

static void trust_the_pointer(struct request *request)
{
	if (request->wr->num_sge == 0 && request->wr->sg_list)
		request->wr->num_sge = 1;
}
FAULT(list_read_without_sges, "sg_list is read although num_sge is 0",
      .likely = "rdma::lists", .send = trust_the_pointer);

static void drop_lone_last_byte(struct request *request)
{
	struct ibv_send_wr *wr = request->wr;
	uint32_t length = length_of(wr);

	if (wr->opcode == IBV_WR_RDMA_WRITE && length > 256 && length % 256 == 1 && wr->sg_list[wr->num_sge - 1].length)
		wr->sg_list[wr->num_sge - 1].length--;
}
FAULT(last_packet_of_one_byte_lost, "A WRITE's last packet is left out if it has only one byte",
      .walk = "data", .send = drop_lone_last_byte);

static void swap_two_pieces(struct ibv_recv_wr *wr)
{
	if (wr->num_sge > 2) {
		struct ibv_sge second = wr->sg_list[1];

		wr->sg_list[1] = wr->sg_list[2];
		wr->sg_list[2] = second;
	}
}
FAULT(receive_pieces_in_wrong_slots, "A receive's second and third SGE change places",
      .walk = "data", .receive = swap_two_pieces);
