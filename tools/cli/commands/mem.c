#include "tools/cli/commands/mem.h"

#include <inttypes.h>
#include <stdlib.h>

#include "emu/config/spec.h"
#include "emu/control/keys.h"
#include "emu/regions.h"
#include "tools/cli/client.h"
#include "tools/cli/launch.h"

/* Of a typed layout, which is worked through page by page. */
#define LAYOUT_MAX (256 * GiB)
/* They are all held in memory, at some hundreds of bytes each. */
#define LISTED_ENTRIES_MAX (1 << 18)

const struct column mr_columns[] = {
	{ "NIC", "nic", CELL_PLAIN },
	{ "KEY", "key", CELL_PLAIN },
	{ "KIND", "kind", CELL_PLAIN },
	{ "VALID", "valid", CELL_PLAIN },
	{ "PID", "pid", CELL_PLAIN },
	{ "IOVA", "iova", CELL_PLAIN },
	{ "LENGTH", "length", CELL_PLAIN },
	{ "SG-ENTRIES", "sg_entries", CELL_PLAIN },
	{ "PAGE-SIZE", "page_size", CELL_SIZE },
	{ "MTT-ENTRIES", "mtt_entries", CELL_PLAIN },
	{ "no larger page", "why", CELL_NOTE },
	{ 0 },
};

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void print_step(const json_t *step)
{
	printf("%s %s: %s - IOVA %s = offset %s\n", text_of(step, "kind"), text_of(step, "key"),
	       text_of(step, "address"), text_of(step, "iova"), text_of(step, "offset"));
	if (!json_object_get(step, "page"))
		return;
	printf("  MTT entry %lld of %lld", json_count(step, "index"),
	       json_count(step, "mtt_entries"));
	if (json_object_get(step, "root_index"))
		printf(" (root entry %lld, table entry %lld)", json_count(step, "root_index"),
		       json_count(step, "table_index"));
	printf(": %s page at %s, offset %s\n", format_size(json_count(step, "page_size")).text,
	       text_of(step, "page"), text_of(step, "page_offset"));
}

int translate_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "nic", required_argument, NULL, 'n' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	const char *nic = NULL, *key, *address;
	json_t *answer, *step;
	bool as_json = false;
	size_t index;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		if (option == 'j')
			as_json = true;
		else
			nic = optarg;
	}
	if (argc - optind < 2)
		usage_error("translate needs a KEY and a VA");
	key = argv[optind++];
	address = argv[optind++];
	no_more_operands(argc, argv);
	number_option("KEY", key, UINT32_MAX);
	number_option("VA", address, UINT64_MAX);
	answer = call_daemon(json_pack("{ss ss ss so*}", "command", "translate", "key", key,
				       "address", address, "nic", nic ? json_text(nic) : NULL));
	if (as_json) {
		print_json(answer);
	} else {
		json_array_foreach(json_object_get(answer, "steps"), index, step)
			print_step(step);
		printf("PA %s on %s\n", text_of(answer, "pa"), text_of(answer, "nic"));
	}
	json_decref(answer);
	return EXIT_SUCCESS;
}

struct pgsz_options {
	struct device_config config;
	const char *iova;
	enum pgsz_form form;
	bool as_json, with_scatterlist;
};

static enum pgsz_form parse_form(const char *text)
{
	if (!strcmp(text, "2019"))
		return PGSZ_2019;
	if (!strcmp(text, "2020") || !strcmp(text, "earlier"))
		return PGSZ_2020;
	usage_error("--form is 2019 or 2020, not '%s'", text);
}

static void set_key(struct device_config *config, const char *key, const char *value)
{
	struct refusal why;

	if (value && spec_set(config, key, value, &why))
		usage_error("%s", why.text);
}

static void parse_pgsz_options(int argc, char **argv, struct pgsz_options *parsed)
{
	static const struct option options[] = {
		{ "nic", required_argument, NULL, 'n' },
		{ "page-sizes", required_argument, NULL, 'p' },
		{ "max-segment", required_argument, NULL, 'm' },
		{ "iova", required_argument, NULL, 'i' },
		{ "form", required_argument, NULL, 'f' },
		{ "scatterlist", no_argument, NULL, 's' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	const char *nic = "mlx5", *page_sizes = NULL, *max_segment = NULL;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		switch (option) {
		case 'n':
			nic = optarg;
			break;
		case 'p':
			page_sizes = optarg;
			break;
		case 'm':
			max_segment = optarg;
			break;
		case 'i':
			parsed->iova = optarg;
			break;
		case 'f':
			parsed->form = parse_form(optarg);
			break;
		case 's':
			parsed->with_scatterlist = true;
			break;
		default:
			parsed->as_json = true;
		}
	}
	parse_nic_option(nic, &parsed->config);
	set_key(&parsed->config, "page_sizes", page_sizes);
	set_key(&parsed->config, "max_segment", max_segment);
}

/* PA:PAGES or PA+SIZE. Returns the number of pages. */
static uint64_t parse_run(const char *text, uint64_t *bus)
{
	size_t split = strcspn(text, ":+");
	char *start = xasprintf("%.*s", (int)split, text);
	uint64_t amount = 0;
	bool parsed = text[split] && parse_number(start, bus) &&
		      (text[split] == ':' ? parse_number : parse_size)(text + split + 1, &amount);

	free(start);
	if (!parsed || !amount)
		usage_error("a run is PA:PAGES or PA+SIZE, as in 0x80000000+2M, not '%s'", text);
	if (*bus % HOST_PAGE || (text[split] == '+' && amount % HOST_PAGE))
		usage_error("run '%s' is not made of whole 4 KiB pages", text);
	if (text[split] == '+')
		amount /= HOST_PAGE;
	if (amount - 1 > ~*bus / HOST_PAGE)
		usage_error("run '%s' wraps around", text);
	return amount;
}

static uint64_t *parse_runs(char **runs, uint64_t count)
{
	uint64_t *pages = xreallocarray(NULL, count, sizeof(*pages)), filled = 0;

	for (; *runs; runs++) {
		uint64_t bus, length = parse_run(*runs, &bus);

		if (length > count - filled)
			usage_error("run '%s' goes past the %" PRIu64
				    " pages that the region touches",
				    *runs, count);
		for (; length--; bus += HOST_PAGE)
			pages[filled++] = bus;
	}
	if (filled < count)
		usage_error("the region touches %" PRIu64 " pages, and the runs hold %" PRIu64,
			    count, filled);
	return pages;
}

/* How many of the region's 4 KiB pages the chosen table sends to the wrong place. */
static uint64_t count_misplaced(const struct pgsz_query *query, const struct pgsz *pgsz)
{
	uint64_t count = pages_spanned(query->iova, query->length, HOST_PAGE), misplaced = 0;
	struct mtt mtt = { .pages = xreallocarray(NULL, count, sizeof(uint64_t)) };

	memcpy(mtt.pages, query->pages, count * sizeof(uint64_t));
	pgsz_fill(query, pgsz, &mtt);
	for (uint64_t i = 1; i < count; i++)
		misplaced += mtt_translate(&mtt, i * HOST_PAGE - query->iova % HOST_PAGE) !=
			     query->pages[i];
	free(mtt.pages);
	return misplaced;
}

static json_t *describe_scatterlist(const struct pgsz_query *query)
{
	struct pgsz_scan scan = pgsz_scan_start(query);
	const struct pgsz_segment *entry = &scan.latest;
	json_t *entries = json_array();

	for (bool is_last = false; !is_last;) {
		json_t *row = json_object();

		is_last = pgsz_scan_step(&scan, 1);
		row_set_count(row, "entry", json_array_size(entries));
		row_set_count(row, "run", entry->run);
		row_set_hex(row, "iova", entry->iova);
		row_set_hex(row, "pa", entry->bus);
		row_set_count(row, "length",
			      is_last ? query->iova + query->length - entry->iova :
					entry->pages * HOST_PAGE - entry->iova % HOST_PAGE);
		json_array_append_new(entries, row);
	}
	return entries;
}

static void print_scatterlist(const json_t *entries)
{
	static const struct column columns[] = {
		{ "ENTRY", "entry", CELL_PLAIN },   { "RUN", "run", CELL_PLAIN },
		{ "IOVA", "iova", CELL_PLAIN },	    { "PA", "pa", CELL_PLAIN },
		{ "LENGTH", "length", CELL_PLAIN }, { 0 },
	};

	print_table(stdout, columns, entries);
	putchar('\n');
}

static void parse_region(char **operands, const char *iova, struct pgsz_query *query)
{
	uint64_t address = number_option("ADDRESS", operands[0], UINT64_MAX);

	if (!parse_size(operands[1], &query->length) || !query->length ||
	    query->length > LAYOUT_MAX)
		usage_error("LENGTH is a size from 1 byte to %s, not '%s'",
			    format_size(LAYOUT_MAX).text, operands[1]);
	query->iova = iova ? number_option("--iova", iova, UINT64_MAX) : address;
	if ((query->iova ^ address) % HOST_PAGE)
		usage_error("--iova %s must have the same offset in a 4 KiB page as %s", iova,
			    operands[0]);
	if (query->length - 1 > ~query->iova)
		usage_error("LENGTH %s wraps around the address space", operands[1]);
}

int pgsz_main(int argc, char **argv)
{
	static const struct column columns[] = {
		{ "SG-ENTRIES", "sg_entries", CELL_PLAIN },
		{ "PAGE-SIZE", "page_size", CELL_SIZE },
		{ "MTT-ENTRIES", "mtt_entries", CELL_PLAIN },
		{ "MISPLACED-PAGES", "misplaced_pages", CELL_PLAIN },
		{ "no larger page", "why", CELL_NOTE },
		{ 0 },
	};
	struct pgsz_options options = { 0 };
	struct pgsz_query query;
	json_t *answer, *rows;
	struct pgsz pgsz;
	uint64_t *pages;

	parse_pgsz_options(argc, argv, &options);
	if (argc - optind < 3)
		usage_error("pgsz needs an ADDRESS, a LENGTH and at least one RUN");
	parse_region(argv + optind, options.iova, &query);
	query.pages = pages =
		parse_runs(argv + optind + 2, pages_spanned(query.iova, query.length, HOST_PAGE));
	query.max_segment = max_segment_of(&options.config.memory);
	query.bitmap = options.config.nic.model.mr_page_sizes;
	query.form = options.form;
	pgsz = pgsz_choose(&query);
	answer = json_pack("{sI}", "misplaced_pages",
			   (json_int_t)(pgsz.page_size ? count_misplaced(&query, &pgsz) : 0));
	if (options.with_scatterlist && pgsz.sg_entries > LISTED_ENTRIES_MAX)
		usage_error("--scatterlist prints up to %d entries, and this one has %" PRIu64,
			    LISTED_ENTRIES_MAX, pgsz.sg_entries);
	if (options.with_scatterlist)
		json_object_set_new(answer, "scatterlist", describe_scatterlist(&query));
	if (options.with_scatterlist && !options.as_json)
		print_scatterlist(json_object_get(answer, "scatterlist"));
	free(pages);
	describe_pgsz(answer, &pgsz, &options.config.nic.model);
	rows = json_pack("[o]", answer);
	if (options.as_json)
		print_json(answer);
	else if (pgsz.page_size)
		print_table(stdout, columns, rows);
	json_decref(rows);
	if (!pgsz.page_size)
		die("no page size fits: %s", pgsz_explain(&pgsz).text);
	return EXIT_SUCCESS;
}
