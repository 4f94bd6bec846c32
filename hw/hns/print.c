/* WQEs, field by field, for findings. */
#include "hw/hns/wqe.h"

/* SGEs shown on each side of the one in question. */
#define SGE_CONTEXT 3U

#define LAYOUT(id, title, ...)                          \
	static const struct layout id = { title, false, \
					  (const struct field *const[]){ __VA_ARGS__, NULL } }

LAYOUT(header, "header", &wqe_opcode, &wqe_direct_sl, &wqe_owner, &wqe_signaled, &wqe_fence,
       &wqe_strong_order, &wqe_solicited, &wqe_inline, &wqe_direct);
LAYOUT(message, "message", &wqe_length, &wqe_imm, &wqe_sge_count, &wqe_ext_index, &wqe_reserved,
       &wqe_inline_ext);
LAYOUT(remote, "remote", &rc_xrc_srqn, &rc_rkey, &rc_va);
LAYOUT(atomic, "atomic", &atomic_swap_add, &atomic_compare);
LAYOUT(address, "address", &ud_pd, &ud_udp_port, &ud_qkey, &ud_qpn, &ud_reserved_qpn, &ud_hop_limit,
       &ud_dscp, &ud_flow_label, &ud_sl, &ud_reserved_port, &ud_sgid_index);
LAYOUT(invalidate, "invalidate", &wqe_imm);
LAYOUT(bind_range, "bind", &wqe_imm, &key_length, &rc_rkey, &rc_va);
LAYOUT(window, "window", &bind_type2, &bind_atomic, &bind_read, &bind_write);
LAYOUT(old_window, "window", &old_bind_type2, &old_bind_atomic, &old_bind_read, &old_bind_write);
LAYOUT(fast_reg, "fast reg", &frmr_page_list, &key_length, &rc_rkey, &rc_va, &frmr_pages,
       &frmr_page_order, &frmr_bind, &frmr_atomic, &frmr_read, &frmr_write, &frmr_local_write);

static void print_sge(FILE *out, const uint8_t *entry, uint32_t number, const struct field *bad)
{
	static const struct field *const fields[] = { &sge_length, &sge_lkey, &sge_addr, NULL };
	char name[16];

	snprintf(name, sizeof(name), "SGE %u", number);
	layout_print(out, &(struct layout){ .name = name, .fields = fields }, entry, bad);
}

static uint32_t first_shown(uint32_t sge)
{
	return sge - MIN(sge, SGE_CONTEXT);
}

static void print_sges(FILE *out, const struct wqe *wqe, const struct field *bad, int sge)
{
	uint32_t count = wqe_get(wqe, wqe_sge_count), middle = MAX(sge, 0);

	if (wqe->form == FORM_ATOMIC)
		count = 1;
	else if (wqe->form == FORM_INLINE || !wqe->ext)
		count = MIN(count, wqe_own_sges(wqe));
	for (uint32_t i = first_shown(middle); i < count && i <= middle + SGE_CONTEXT; i++)
		print_sge(out, wqe_sge(wqe, i), i, (int)i == sge ? bad : NULL);
}

static void print_wqe(FILE *out, const struct wqe *wqe, const struct field *bad, int sge)
{
	const struct field *own = sge < 0 ? bad : NULL;

	layout_print(out, &header, wqe->bytes, own);
	switch (wqe->form) {
	case FORM_INVALIDATE:
		layout_print(out, &invalidate, wqe->bytes, own);
		break;
	case FORM_BIND:
		layout_print(out, &bind_range, wqe->bytes, own);
		layout_print(out, wqe_is_old_bind(wqe) ? &old_window : &window, wqe->bytes, own);
		break;
	case FORM_FAST_REG:
		layout_print(out, &fast_reg, wqe->bytes, own);
		break;
	default:
		layout_print(out, &message, wqe->bytes, own);
		layout_print(out, wqe_is_ud(wqe) ? &address : &remote, wqe->bytes, own);
		if (wqe->form != FORM_INLINE_EXT)
			print_sges(out, wqe, bad, sge);
		if (wqe->form == FORM_ATOMIC)
			layout_print(out, &atomic, wqe->bytes, own);
	}
}

static FILE *open_text(struct wqe_text *text)
{
	*text = (struct wqe_text){ 0 };
	return fmemopen(text->text, sizeof(text->text) - 1, "w");
}

struct wqe_text wqe_format(const struct wqe *wqe, const struct field *bad, int sge)
{
	struct wqe_text text;
	FILE *out = open_text(&text);

	if (out) {
		print_wqe(out, wqe, bad, sge);
		fclose(out);
	}
	return text;
}

struct wqe_text wqe_format_recv(const uint8_t *sges, uint32_t count, uint32_t bad)
{
	struct wqe_text text;
	FILE *out = open_text(&text);

	if (out) {
		for (uint32_t i = first_shown(bad); i < count && i <= bad + SGE_CONTEXT; i++)
			print_sge(out, sges + (size_t)i * HNS_SGE_SIZE, i,
				  i == bad ? &sge_length : NULL);
		fclose(out);
	}
	return text;
}
