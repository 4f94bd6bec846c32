/* WQEs, field by field, for findings. */
#include "hw/hns/wqe.h"

/* SGEs shown on each side of the one in question. */
#define SGE_CONTEXT 3U

static const struct layout header = { "header", false,
				      WQE_FIELDS(&wqe_opcode, &wqe_direct_sl, &wqe_owner,
						 &wqe_signaled, &wqe_fence, &wqe_strong_order,
						 &wqe_solicited, &wqe_inline, &wqe_direct) };
static const struct layout message = { "message", false,
				       WQE_FIELDS(&wqe_length, &wqe_imm, &wqe_sge_count,
						  &wqe_ext_index, &wqe_reserved, &wqe_inline_ext) };
static const struct layout remote = { "remote", false, WQE_FIELDS(&rc_xrc_srqn, &rc_rkey, &rc_va) };
static const struct layout atomic = { "atomic", false,
				      WQE_FIELDS(&atomic_swap_add, &atomic_compare) };
static const struct layout address = {
	"address", false,
	WQE_FIELDS(&ud_pd, &ud_udp_port, &ud_qkey, &ud_qpn, &ud_reserved_qpn, &ud_hop_limit,
		   &ud_dscp, &ud_flow_label, &ud_sl, &ud_reserved_port, &ud_sgid_index)
};
static const struct layout invalidate = { "invalidate", false, WQE_FIELDS(&wqe_imm) };
static const struct layout bind_range = { "bind", false,
					  WQE_FIELDS(&wqe_imm, &key_length, &rc_rkey, &rc_va) };
static const struct layout window = {
	"window", false, WQE_FIELDS(&bind_type2, &bind_atomic, &bind_read, &bind_write)
};
static const struct layout header_window = { "window", false,
					     WQE_FIELDS(&header_bind_type2, &header_bind_atomic,
							&header_bind_read, &header_bind_write) };
static const struct layout fast_reg = {
	"fast reg", false,
	WQE_FIELDS(&frmr_page_list, &key_length, &rc_rkey, &rc_va, &frmr_pages, &frmr_page_order,
		   &frmr_bind, &frmr_atomic, &frmr_read, &frmr_write, &frmr_local_write)
};

static void print_sge(FILE *out, const struct wqe *wqe, const uint8_t *entry, uint32_t number)
{
	char name[16];
	struct layout layout = { name, false, WQE_FIELDS(&sge_length, &sge_lkey, &sge_addr) };

	snprintf(name, sizeof(name), "SGE %u", number);
	wqe_print_segment(out, wqe, &layout, entry);
}

static bool is_near(uint32_t sge, uint32_t middle)
{
	return sge + SGE_CONTEXT >= middle && sge <= middle + SGE_CONTEXT;
}

static void print_sges(FILE *out, const struct hns_wqe *wqe)
{
	uint32_t count = hns_wqe_get(wqe, wqe_sge_count), middle = 0;

	if (wqe->form == FORM_ATOMIC)
		count = 1;
	else if (wqe->form == FORM_INLINE || !wqe->ext)
		count = MIN(count, hns_wqe_own_sges(wqe));
	for (uint32_t i = 0; i < count; i++)
		if (hns_wqe_sge(wqe, i) == wqe->base.bad_segment)
			middle = i;
	for (uint32_t i = 0; i < count; i++)
		if (is_near(i, middle))
			print_sge(out, &wqe->base, hns_wqe_sge(wqe, i), i);
}

static void print_part(FILE *out, const struct hns_wqe *wqe, const struct layout *layout)
{
	wqe_print_segment(out, &wqe->base, layout, wqe->base.bytes);
}

static void print_send(FILE *out, const struct wqe *base)
{
	const struct hns_wqe *wqe = container_of(base, const struct hns_wqe, base);

	print_part(out, wqe, &header);
	switch (wqe->form) {
	case FORM_INVALIDATE:
		print_part(out, wqe, &invalidate);
		break;
	case FORM_BIND:
		print_part(out, wqe, &bind_range);
		print_part(out, wqe, hns_bind_is_in_header(wqe) ? &header_window : &window);
		break;
	case FORM_FAST_REG:
		print_part(out, wqe, &fast_reg);
		break;
	default:
		print_part(out, wqe, &message);
		print_part(out, wqe, hns_wqe_is_ud(wqe) ? &address : &remote);
		if (wqe->form != FORM_INLINE_EXT)
			print_sges(out, wqe);
		if (wqe->form == FORM_ATOMIC)
			print_part(out, wqe, &atomic);
	}
}

static void print_recv(FILE *out, const struct wqe *base)
{
	const struct hns_recv_wqe *wqe = container_of(base, const struct hns_recv_wqe, base);
	uint32_t middle = (base->bad_segment - base->bytes) / HNS_SGE_SIZE;

	for (uint32_t i = 0; i < wqe->count; i++)
		if (is_near(i, middle))
			print_sge(out, base, base->bytes + (size_t)i * HNS_SGE_SIZE, i);
}

const struct wqe_printer hns_send_printer = { "malformed-send-wqe", print_send };
const struct wqe_printer hns_recv_printer = { "malformed-recv-wqe", print_recv };
