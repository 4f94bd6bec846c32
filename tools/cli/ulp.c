#include "tools/cli/ulp.h"

#include "emu/config/drivers.h"
#include "hw/model.h"
#include "verbs/mem/phys.h"

/* The protocols' own limits, in pages, as Linux 6.1 has them. */
#define ISER_DEFAULT 128
#define ISER_MOST 4096
#define SRP_PER_MR 512
#define NVME_MOST 256
#define RW_PER_MR 256
#define XPRTRDMA_PAYLOAD 256
#define XPRTRDMA_DATA_PAGES (XPRTRDMA_PAYLOAD + 1)
#define XPRTRDMA_ALL_PAGES (XPRTRDMA_DATA_PAGES + 3)
#define XPRTRDMA_SEGMENTS 16

const struct column ulp_columns[] = {
	{ "NAME", "name", CELL_PLAIN },
	{ "PAGE-LIST", "page_list", CELL_PLAIN },
	{ "GAPS", "gaps", CELL_PLAIN },
	{ "SGE-RD", "max_sge_rd", CELL_PLAIN },
	{ "ISER", "iser_default", CELL_SIZE },
	{ "ISER-MOST", "iser_most", CELL_SIZE },
	{ "SRP/MR", "srp_per_mr", CELL_SIZE },
	{ "NVME", "nvme", CELL_SIZE },
	{ "RW/MR", "rw_per_mr", CELL_SIZE },
	{ "XPRTRDMA", "xprtrdma", CELL_SIZE },
	{ "DEPTH", "xprtrdma_depth", CELL_PLAIN },
	{ "SEGMENTS", "xprtrdma_segments", CELL_PLAIN },
	{ "note", "note", CELL_NOTE },
	{ 0 },
};

/* With no pages the protocol cannot use the device. */
static void set_pages(json_t *row, const char *key, uint64_t pages)
{
	json_object_set_new(row, key, pages ? json_integer(pages * HOST_PAGE) : json_null());
}

/* Returns whether it accepts the device. */
static bool add_xprtrdma(json_t *row, const struct driver_limits *limits)
{
	uint32_t wanted =
		limits->max_sge_rd > XPRTRDMA_SEGMENTS ? limits->max_sge_rd : limits->page_list;
	uint32_t depth = MIN(wanted, XPRTRDMA_DATA_PAGES);
	uint32_t segments = MIN(XPRTRDMA_SEGMENTS, howmany(XPRTRDMA_DATA_PAGES, depth) + 2);

	json_object_set_new(row, "xprtrdma_depth", json_integer(depth));
	json_object_set_new(row, "xprtrdma_segments", json_integer(segments));
	return depth <= limits->page_list && depth * segments >= XPRTRDMA_ALL_PAGES;
}

static json_t *describe(const struct driver_limits *limits, uint64_t max_mr_size)
{
	uint64_t pages = limits->page_list;
	/* A buffer that starts inside a page needs one entry more. */
	uint64_t unaligned = pages ? pages - 1 : 0, iser = limits->gaps ? pages : unaligned;
	json_t *row =
		json_pack("{ss sI sb sI}", "name", limits->name, "page_list", (json_int_t)pages,
			  "gaps", limits->gaps, "max_sge_rd", (json_int_t)limits->max_sge_rd);
	bool nfs = pages && add_xprtrdma(row, limits);
	const char *note = !pages ? "no fast registration" :
			   !nfs	  ? "xprtrdma refuses the device" :
			   limits->assumed ?
				  "assumed: firmware decides, or the driver gave no figure" :
				  NULL;

	set_pages(row, "iser_default", MIN(ISER_DEFAULT, iser));
	set_pages(row, "iser_most", MIN(ISER_MOST, iser));
	set_pages(row, "srp_per_mr", MIN(MIN(SRP_PER_MR, pages), max_mr_size / HOST_PAGE));
	set_pages(row, "nvme", MIN(NVME_MOST, unaligned));
	set_pages(row, "rw_per_mr", MIN(RW_PER_MR, pages));
	set_pages(row, "xprtrdma", nfs ? XPRTRDMA_PAYLOAD : 0);
	json_object_set_new(row, "note", note ? json_string(note) : json_null());
	return row;
}

json_t *ulp_describe(const struct model *model)
{
	struct driver_limits limits = {
		.name = model->name,
		.page_list = model->features & FEATURE_FAST_REG ? model->page_list : 0,
		.max_sge_rd = model->max_sge_rd,
		.gaps = model->features & FEATURE_SG_GAPS,
	};

	return describe(&limits, model->max_mr_size);
}

void ulp_add_drivers(json_t *rows)
{
	for (const struct driver_limits *driver = driver_limits; driver->name; driver++)
		json_array_append_new(rows, describe(driver, UINT64_MAX));
}
