/* A send WQE on its way from the ring to the transport. */
#pragma once

#include "hw/core/qp.h"
#include "hw/hns/rings.h"

/* What the words after the first mean. */
enum wqe_form {
	FORM_UNKNOWN,
	FORM_SGES,
	FORM_INLINE,	 /* the data is in the WQE */
	FORM_INLINE_EXT, /* in the extended SGE ring */
	FORM_ATOMIC,
	FORM_INVALIDATE,
	FORM_BIND,
	FORM_FAST_REG,
};

/* The bytes are the NIC's own copy. */
struct wqe {
	struct qp *qp;
	const uint8_t *bytes;
	const uint8_t *ext; /* its entries of the extended SGE ring; NULL if they do not fit it */
	uint32_t ext_count;
	uint16_t index;
	enum wqe_form form;
	struct send_wr *wr;
};

static inline uint32_t wqe_get(const struct wqe *wqe, struct field field)
{
	return field_get_le(wqe->bytes, field);
}

static inline bool wqe_is_ud(const struct wqe *wqe)
{
	return wqe->qp->transport->datagram;
}

static inline uint32_t wqe_own_sges(const struct wqe *wqe)
{
	return wqe_is_ud(wqe) ? 0 : HNS_WQE_SGES;
}

static inline const uint8_t *wqe_sge(const struct wqe *wqe, size_t i)
{
	if (i < wqe_own_sges(wqe))
		return wqe->bytes + HNS_WQE_BODY + i * HNS_SGE_SIZE;
	return wqe->ext + (i - wqe_own_sges(wqe)) * HNS_SGE_SIZE;
}

static inline bool wqe_is_old_bind(const struct wqe *wqe)
{
	const struct hns_qp *rings = wqe->qp->rings;

	return wqe->form == FORM_BIND && (rings->old_bind || wqe_get(wqe, wqe_direct));
}

/* Sets `form` and `ext_count` from `bytes`. */
void wqe_classify(struct wqe *wqe);
/* Sets `wr`, once `ext` has been read. */
void wqe_decode(struct wqe *wqe);

struct wqe_text {
	char text[3072];
};

/* A line for each field. `bad` is marked: in SGE number `sge`, or in the WQE itself for -1. */
struct wqe_text wqe_format(const struct wqe *wqe, const struct field *bad, int sge);
/* The same for a receive WQE, whose SGE `bad` has its length marked. */
struct wqe_text wqe_format_recv(const uint8_t *sges, uint32_t count, uint32_t bad);

/* Under --strict, reports a field that the library should not have written like this. */
#define wqe_sge_finding(wqe, bad, sge, format, ...)                                          \
	do {                                                                                 \
		if ((wqe)->qp->nic->config.strict)                                           \
			qp_explain((wqe)->qp, NOTE_FINDING, "malformed-send-wqe",            \
				   "send WQE %u: " format "%s", (wqe)->index, ##__VA_ARGS__, \
				   wqe_format(wqe, bad, sge).text);                          \
	} while (0)

#define wqe_finding(wqe, bad, format, ...) wqe_sge_finding(wqe, bad, -1, format, ##__VA_ARGS__)

/* --strict's checks of what the chip would have taken on trust. */
void hns_check_wqe(const struct wqe *wqe);
/* The same for a producer index that has just been read from the record. */
void hns_check_producer(struct qp *qp);
