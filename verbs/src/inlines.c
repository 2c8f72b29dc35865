/* Gives Rust the address of each inline function of the header. inlines.rs declares their types. */
#include <stdbool.h>
#include <infiniband/verbs.h>

#ifdef HAS_ATOMIC_WRITE
const bool verbcheck_has_atomic_write = true;
#else
const bool verbcheck_has_atomic_write = false;
static void ibv_wr_atomic_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr, const void *value)
{
	(void)qp, (void)rkey, (void)remote_addr, (void)value;
	__builtin_trap();
}
#endif

#define EXPORT(name) __typeof__(name) *const verbcheck_##name = name

EXPORT(___ibv_query_port);
EXPORT(ibv_query_device_ex);
EXPORT(ibv_query_gid_ex);
EXPORT(ibv_query_gid_table);
EXPORT(ibv_alloc_mw);
EXPORT(ibv_dealloc_mw);
EXPORT(ibv_inc_rkey);
EXPORT(ibv_bind_mw);
EXPORT(ibv_create_cq_ex);
EXPORT(ibv_cq_ex_to_cq);
EXPORT(ibv_poll_cq);
EXPORT(ibv_req_notify_cq);
EXPORT(ibv_modify_cq);
EXPORT(ibv_start_poll);
EXPORT(ibv_next_poll);
EXPORT(ibv_end_poll);
EXPORT(ibv_wc_read_opcode);
EXPORT(ibv_wc_read_vendor_err);
EXPORT(ibv_wc_read_byte_len);
EXPORT(ibv_wc_read_imm_data);
EXPORT(ibv_wc_read_invalidated_rkey);
EXPORT(ibv_wc_read_qp_num);
EXPORT(ibv_wc_read_src_qp);
EXPORT(ibv_wc_read_wc_flags);
EXPORT(ibv_wc_read_slid);
EXPORT(ibv_wc_read_sl);
EXPORT(ibv_wc_read_dlid_path_bits);
EXPORT(ibv_wc_read_completion_ts);
EXPORT(ibv_wc_read_completion_wallclock_ns);
EXPORT(ibv_create_srq_ex);
EXPORT(ibv_post_srq_recv);
EXPORT(ibv_create_qp_ex);
EXPORT(ibv_post_send);
EXPORT(ibv_post_recv);
EXPORT(ibv_wr_start);
EXPORT(ibv_wr_complete);
EXPORT(ibv_wr_abort);
EXPORT(ibv_wr_send);
EXPORT(ibv_wr_send_imm);
EXPORT(ibv_wr_send_inv);
EXPORT(ibv_wr_rdma_write);
EXPORT(ibv_wr_rdma_write_imm);
EXPORT(ibv_wr_rdma_read);
EXPORT(ibv_wr_atomic_fetch_add);
EXPORT(ibv_wr_atomic_cmp_swp);
EXPORT(ibv_wr_local_inv);
EXPORT(ibv_wr_bind_mw);
EXPORT(ibv_wr_set_ud_addr);
EXPORT(ibv_wr_set_sge);
EXPORT(ibv_wr_set_sge_list);
EXPORT(ibv_wr_set_inline_data);
EXPORT(ibv_wr_set_inline_data_list);
EXPORT(ibv_wr_atomic_write);
