/* Walking a WQE segment by segment, and showing it field by field. */
#include <stdlib.h>

#include "hw/mlx5/decode.h"

#define LAYOUT(name, ...)                                 \
	{                                                 \
		name, true, (const struct field *const[]) \
		{                                         \
			__VA_ARGS__, NULL                 \
		}                                         \
	}

static const struct layout layouts[] = {
	[SEG_CTRL] = LAYOUT("ctrl", &ctrl_opmod, &ctrl_index, &ctrl_opcode, &ctrl_qpn, &ctrl_ds,
			    &ctrl_signature, &ctrl_reserved, &ctrl_flags, &ctrl_imm),
	[SEG_XRC] = LAYOUT("xrc", &xrc_srqn),
	[SEG_AV] =
		LAYOUT("av", &av_qkey, &av_extended, &av_dqp, &av_udp_sport, &av_tclass,
		       &av_hop_limit, &av_sgid_index, &av_flow_label, &av_rgid_high, &av_rgid_low),
	[SEG_RADDR] = LAYOUT("raddr", &raddr_addr, &raddr_rkey, &raddr_reserved),
	[SEG_ATOMIC] = LAYOUT("atomic", &atomic_swap_add, &atomic_compare),
	[SEG_DATA] = LAYOUT("data", &data_count, &data_lkey, &data_addr),
	[SEG_INLINE] = LAYOUT("inline", &data_count),
	[SEG_UMR] = LAYOUT("umr", &umr_flags, &umr_octowords, &umr_offset, &umr_mask),
	[SEG_MKC] = LAYOUT("mkey", &mkc_free, &mkc_access, &mkc_qpn, &mkc_tag, &mkc_pd, &mkc_start,
			   &mkc_length, &mkc_page_shift),
	[SEG_KLM] = LAYOUT("klm", &klm_count, &klm_key, &klm_addr),
	[SEG_REPEAT] = LAYOUT("repeat", &repeat_bytes, &repeat_op, &repeat_count, &repeat_entries),
	[SEG_STRIDE] = LAYOUT("entry", &stride_step, &stride_count, &klm_key, &klm_addr),
	[SEG_SIGNATURE] = LAYOUT("sig", &recv_signature),
	[SEG_NEXT] = LAYOUT("next", &srq_next),
};

void wqe_init(struct wqe *wqe, struct queue_name queue, uint16_t index, const uint8_t *bytes,
	      uint32_t size)
{
	/* Field by field: this runs for every WQE, and the arrays need no clearing. */
	wqe->queue = queue;
	wqe->index = index;
	wqe->bytes = bytes;
	wqe->size = size;
	wqe->taken = 0;
	wqe->segments = 0;
	wqe->bad = NULL;
}

const uint8_t *wqe_take(struct wqe *wqe, enum segment kind, uint32_t size)
{
	const uint8_t *segment = wqe->bytes + wqe->taken;

	if (size > wqe->size - wqe->taken)
		return NULL;
	wqe->found[wqe->segments].kind = kind;
	wqe->found[wqe->segments++].unit = wqe->taken / MLX5_DS;
	wqe->taken += size;
	return segment;
}

void wqe_flag(struct wqe *wqe, const uint8_t *segment, const struct field *bad, const char *format,
	      ...)
{
	va_list args;

	if (!wqe->queue.nic->config.strict || wqe->bad)
		return;
	wqe->bad = bad;
	wqe->bad_segment = segment;
	va_start(args, format);
	vsnprintf(wqe->finding.text, sizeof(wqe->finding.text), format, args);
	va_end(args);
}

void wqe_report(const struct wqe *wqe)
{
	struct host *host = wqe->queue.nic->host;
	char *text;
	size_t length;
	FILE *out;

	if (!wqe->bad)
		return;
	out = open_memstream(&text, &length);
	if (!out)
		abort();
	fprintf(out, "%s %s %#x: %s WQE %u: %s", wqe->queue.nic->config.name, wqe->queue.object,
		wqe->queue.number, wqe->queue.side, wqe->index, wqe->finding.text);
	for (uint32_t i = 0; i < wqe->segments; i++) {
		const uint8_t *segment = wqe_segment(wqe, i);

		layout_print(out, &layouts[wqe->found[i].kind], segment,
			     segment == wqe->bad_segment ? wqe->bad : NULL);
	}
	fclose(out);
	host->ops->explain(host, wqe->queue.owner, NOTE_FINDING, "malformed-wqe", text);
	free(text);
}

struct sge mlx5_decode_sge(const uint8_t *segment)
{
	uint32_t count = field_get_be(segment, data_count);

	/* The count is 31 bits wide, and 0 stands for the value that does not fit. */
	return (struct sge){
		.addr = field_get_be64(segment, data_addr),
		.length = count ? count : 2 * GiB,
		.lkey = field_get_be(segment, data_lkey),
	};
}
