/* Stands between the program and the driver, and gives the fault that INTERPOSER_FAULT names its say. */
#include "interposer.h"

#include <dlfcn.h>
#include <stdio.h>

#undef ibv_reg_mr
#define EXPORT __attribute__((visibility("default")))

struct verbs real;
struct ibv_qp_ex real_qp_ex;
struct ibv_cq_ex real_cq_ex;

/* With no fault named, every call still takes the same way through here. */
static struct fault fault;

#define CALL(verb, ...) (fault.verbs.verb ?: real.verb)(__VA_ARGS__)

__attribute__((constructor)) static void choose_fault(void)
{
	const char *name = getenv("INTERPOSER_FAULT");

#define LOOK_UP(verb) real.verb = dlsym(RTLD_NEXT, "ibv_" #verb);
	EXPORTED_VERBS(LOOK_UP)
	for (const struct fault *const *entry = __start_faults; name && entry < __stop_faults; entry++)
		if (!strcmp((*entry)->name, name))
			fault = **entry;
	if (name && !fault.name) {
		fprintf(stderr, "there is no fault named %s\n", name);
		exit(2);
	}
}

static bool is_well_formed(const struct ibv_sge *list, int count)
{
	return count == 0 || (list && count > 0 && count <= MAX_SGES);
}

#define CHAIN_LENGTH(chain) ({ \
	size_t length = 0; \
	for (__typeof__(chain) wr = chain; wr; wr = wr->next) \
		length++; \
	length; })

/* Turns the driver's `bad` among the copies into the caller's request at the same position. */
#define REPORT_BAD(bad_wr, chain, bad, copies) do { \
	if (bad) { \
		*bad_wr = chain; \
		for (ptrdiff_t skipped = 0; skipped < bad - copies; skipped++) \
			*bad_wr = (*bad_wr)->next; \
	} } while (0)

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **bad_wr)
{
	size_t length = CHAIN_LENGTH(chain), i = 0;
	struct ibv_send_wr *copies = malloc(length * sizeof(*copies)), *bad = NULL;
	struct request *requests = malloc(length * sizeof(*requests));
	struct qp_note *note = qp_note(qp->qp_num);

	for (struct ibv_send_wr *wr = chain; wr; wr = wr->next, i++) {
		struct request *request = &requests[i];

		copies[i] = *wr;
		copies[i].next = wr->next ? &copies[i + 1] : NULL;
		if (!note || !is_well_formed(wr->sg_list, wr->num_sge))
			continue;
		if (wr->num_sge)
			copies[i].sg_list = memcpy(request->sges, wr->sg_list, wr->num_sge * sizeof(*wr->sg_list));
		request->wr = &copies[i];
		request->previous = i ? &copies[i - 1] : NULL;
		request->note = note;
		if (fault.send)
			fault.send(request);
		note->posted++;
	}
	int result = CALL(post_send, qp, copies, &bad);

	REPORT_BAD(bad_wr, chain, bad, copies);
	free(copies);
	free(requests);
	return result;
}

/* To the SRQ if there is one. */
static int post_receives(struct ibv_qp *qp, struct ibv_srq *srq, struct ibv_recv_wr *chain, struct ibv_recv_wr **bad_wr)
{
	size_t length = CHAIN_LENGTH(chain), i = 0;
	struct ibv_recv_wr *copies = malloc(length * sizeof(*copies)), *bad = NULL;
	struct ibv_sge (*lists)[MAX_SGES] = malloc(length * sizeof(*lists));

	for (struct ibv_recv_wr *wr = chain; wr; wr = wr->next, i++) {
		copies[i] = *wr;
		copies[i].next = wr->next ? &copies[i + 1] : NULL;
		if (!wr->num_sge || !is_well_formed(wr->sg_list, wr->num_sge))
			continue;
		copies[i].sg_list = memcpy(lists[i], wr->sg_list, wr->num_sge * sizeof(*wr->sg_list));
		if (fault.receive)
			fault.receive(&copies[i]);
	}
	int result = srq ? CALL(post_srq_recv, srq, copies, &bad) : CALL(post_recv, qp, copies, &bad);

	REPORT_BAD(bad_wr, chain, bad, copies);
	free(copies);
	free(lists);
	return result;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *chain, struct ibv_recv_wr **bad_wr)
{
	return post_receives(qp, NULL, chain, bad_wr);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *chain, struct ibv_recv_wr **bad_wr)
{
	return post_receives(NULL, srq, chain, bad_wr);
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wcs)
{
	struct cq_note *note = cq_note(cq);
	int count = 0;

	while (count < most && note->held_count)
		wcs[count++] = note->held[--note->held_count];
	if (count)
		return count;
	int polled = CALL(poll_cq, cq, most, wcs);

	for (int i = 0; i < polled; i++, note->polled++)
		if (!fault.completion || fault.completion(note, &wcs[i]) == DELIVER)
			wcs[count++] = wcs[i];
	return polled < 0 ? polled : count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	return CALL(req_notify_cq, cq, solicited_only);
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	return CALL(bind_mw, qp, mw, bind);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
	struct ibv_qp *qp = CALL(create_qp_ex, context, init);

	if (!qp)
		return NULL;
	note_qp(qp, &init->cap);
	if (fault.extended_qp && init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
		real_qp_ex = *(struct ibv_qp_ex *)qp;
		fault.extended_qp((struct ibv_qp_ex *)qp);
	}
	return qp;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *init)
{
	struct ibv_cq_ex *cq = CALL(create_cq_ex, context, init);

	if (cq && fault.extended_cq && init->wc_flags & IBV_WC_EX_WITH_IMM) {
		real_cq_ex = *cq;
		fault.extended_cq(cq);
	}
	return cq;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	__typeof__(ibv_open_device) *open_device = dlsym(RTLD_NEXT, "ibv_open_device");
	struct ibv_context *context = open_device(device);

	if (!context)
		return NULL;
#define TAKE_OVER(table, verb) \
	if ((table)->verb) { \
		real.verb = (table)->verb; \
		(table)->verb = verb; \
	}
#define TAKE_OVER_OP(verb) TAKE_OVER(&context->ops, verb)
	CONTEXT_VERBS(TAKE_OVER_OP)
	TAKE_OVER(verbs_get_ctx(context), create_qp_ex)
	TAKE_OVER(verbs_get_ctx(context), create_cq_ex)
	return context;
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return CALL(dealloc_pd, pd);
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	struct ibv_mr *mr = CALL(reg_mr, pd, addr, length, access);

	if (mr)
		note_region(mr, access);
	return mr;
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
	int result = CALL(dereg_mr, mr);

	if (!result)
		forget_region(mr);
	return result;
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
				    struct ibv_comp_channel *channel, int vector)
{
	return CALL(create_cq, context, cqe, cq_context, channel, vector);
}

EXPORT int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	return CALL(resize_cq, cq, cqe);
}

EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
	forget_cq(cq);
	return CALL(destroy_cq, cq);
}

EXPORT int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	return CALL(modify_srq, srq, attr, mask);
}

EXPORT int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	return CALL(query_srq, srq, attr);
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	struct ibv_qp *qp = CALL(create_qp, pd, init);

	if (qp)
		note_qp(qp, &init->cap);
	return qp;
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	return CALL(modify_qp, qp, attr, mask);
}

EXPORT int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	return CALL(query_qp, qp, attr, mask, init);
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
	int result = CALL(destroy_qp, qp);

	if (!result)
		forget_qp(qp);
	return result;
}
