/* A WQE on its way from the ring to the transport. */
#pragma once

#include "hw/core/qp.h"
#include "hw/hns/rings.h"

/* What the words after the first mean. */
enum hns_wqe_form {
	FORM_UNKNOWN,
	FORM_NOT_MODELLED,
	FORM_SGES,
	FORM_INLINE,	 /* the data is in the WQE */
	FORM_INLINE_EXT, /* in the extended SGE ring */
	FORM_ATOMIC,
	FORM_INVALIDATE,
	FORM_BIND,
	FORM_FAST_REG,
};

struct hns_wqe {
	struct wqe base;
	struct qp *qp;
	const uint8_t *ext; /* its entries of the extended SGE ring; NULL if they do not fit it */
	uint32_t ext_count;
	enum hns_wqe_form form;
};

/* A receive WQE is a bare list of SGEs. */
struct hns_recv_wqe {
	struct wqe base;
	uint32_t count;
};

extern const struct wqe_printer hns_send_printer, hns_recv_printer;

static inline uint32_t hns_wqe_get(const struct hns_wqe *wqe, struct field field)
{
	return field_get_le(wqe->base.bytes, field);
}

static inline bool hns_wqe_is_ud(const struct hns_wqe *wqe)
{
	return wqe->qp->transport->datagram;
}

static inline uint32_t hns_wqe_own_sges(const struct hns_wqe *wqe)
{
	return hns_wqe_is_ud(wqe) ? 0 : HNS_WQE_SGES;
}

static inline const uint8_t *hns_wqe_sge(const struct hns_wqe *wqe, size_t i)
{
	if (i < hns_wqe_own_sges(wqe))
		return wqe->base.bytes + HNS_WQE_BODY + i * HNS_SGE_SIZE;
	return wqe->ext + (i - hns_wqe_own_sges(wqe)) * HNS_SGE_SIZE;
}

static inline bool hns_bind_is_in_header(const struct hns_wqe *wqe)
{
	const struct hns_qp *rings = wqe->qp->rings;

	return wqe->form == FORM_BIND && (rings->bind_in_header || hns_wqe_get(wqe, wqe_direct));
}

/* Sets `form` and `ext_count` from `bytes`. */
void hns_wqe_classify(struct hns_wqe *wqe);
/* Sets base.wr, once `ext` has been read. It stays NULL if memory has run out. */
void hns_wqe_decode(struct hns_wqe *wqe);

/* --strict's checks of what the chip would have taken on trust. */
void hns_check_wqe(struct hns_wqe *wqe);
/* The same for a producer index that has just been read from the record. */
void hns_check_producer(struct qp *qp);
