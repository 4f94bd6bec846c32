/* rnicemu regress: its options, and which cases run on which targets. */
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "emu/config/spec.h"
#include "tools/cli/environment.h"
#include "tools/regress/kernel/protocol.h"
#include "tools/regress/runner/regress.h"

#define MAX_JOBS 256
#define MAX_TIMEOUT 3600
#define DEFAULT_TIMEOUT 5
/* Without KVM a guest is slow, and each takes gigabytes. */
#define GUEST_TIMEOUT 30
#define DEFAULT_MAX_GUESTS 4
#define GUEST_NIC "connectx5"

struct regress {
	struct regress_options options;
	struct target *targets;
	size_t target_count;
	const char **filters;
	size_t filter_count;
	const char *junit;
	bool list_only, compare;
	char *lib_root; /* --lib-dir, resolved */

	bool testable; /* some target has a provider */
	struct known known;
	size_t known_path_count;
	struct result *results;
	struct report report;
};

static void add_target(struct regress *regress, struct target target)
{
	regress->targets =
		xreallocarray(regress->targets, regress->target_count + 1, sizeof(target));
	regress->targets[regress->target_count++] = target;
}

static void add_nic(struct regress *regress, const char *spec)
{
	struct device_config config;
	struct refusal remark, why;

	if (spec_parse(spec, &config, &remark, &why))
		usage_error("--nic %s: %s", spec, why.text);
	add_target(regress, (struct target){ spec, model_find(config.nic.model.name), true });
}

static unsigned int positive_option(const char *option, unsigned int max)
{
	unsigned int value = number_option(option, optarg, max);

	if (!value)
		usage_error("%s must be at least 1", option);
	return value;
}

static void take_option(struct regress *regress, int option)
{
	switch (option) {
	case 'n':
		add_nic(regress, optarg);
		break;
	case 'd':
		if (!*optarg)
			usage_error("--device needs a name");
		add_target(regress, (struct target){ .label = optarg, .asked_for = true });
		break;
	case 'l':
		regress->options.lib_dir = optarg;
		break;
	case 'K':
		regress->options.kernel = optarg;
		break;
	case 'M':
		regress->options.modules = optarg;
		break;
	case 'f':
		regress->filters[regress->filter_count++] = optarg;
		break;
	case 'k':
		regress->options.known_paths[regress->known_path_count++] = optarg;
		known_read(&regress->known, optarg);
		break;
	case 'x':
		regress->junit = optarg;
		break;
	case 'j':
		regress->options.jobs = positive_option("--jobs", MAX_JOBS);
		break;
	case 't':
		regress->options.timeout = positive_option("--timeout", MAX_TIMEOUT);
		break;
	case 's':
		regress->options.stop_early = true;
		break;
	case 'L':
		regress->list_only = true;
		break;
	default:
		regress->compare = true;
	}
}

static _Noreturn void untestable(const char *subject, const char *why)
{
	complain("%s: %s", subject, why);
	exit(EXIT_UNTESTABLE);
}

/* To `git bisect run`, a build that left no library is not a bad revision. */
static void check_lib_dir(struct regress *regress)
{
	const char *dir = regress->options.lib_dir;
	char *path = xasprintf("%s/libibverbs.so.1", dir);

	regress->lib_root = realpath(dir, NULL);
	if (!regress->lib_root || access(path, R_OK))
		untestable(dir, "--lib-dir needs the folder that holds libibverbs.so.1");
	regress->options.sanitizer = sanitizer_runtime(regress->lib_root);
	free(path);
}

static unsigned int processor_count(void)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) ? 1 : CPU_COUNT(&cpus);
}

static void complete_kernel_options(struct regress *regress)
{
	struct regress_options *options = &regress->options;

	if (!regress->target_count)
		add_nic(regress, GUEST_NIC);
	for (size_t i = 0; i < regress->target_count; i++)
		if (!regress->targets[i].model)
			usage_error("--kernel runs on an emulated NIC, so it takes no --device");
	regress->known.allows_any_skip = true;
	options->guest_program = own_file(GUEST_PROGRAM, PKGLIBEXEC_FROM_BIN);
	options->timeout = options->timeout ?: GUEST_TIMEOUT;
	options->jobs = options->jobs ?: MIN(processor_count(), DEFAULT_MAX_GUESTS);
}

static void complete_options(struct regress *regress)
{
	size_t devices = 0;

	if (regress->options.kernel)
		complete_kernel_options(regress);
	else if (regress->options.modules)
		usage_error("--modules needs --kernel");
	regress->options.timeout = regress->options.timeout ?: DEFAULT_TIMEOUT;
	for (size_t i = 0; i < regress->target_count; i++)
		devices += !regress->targets[i].model;
	if (!regress->target_count)
		for (size_t i = 0; i < model_count(); i++)
			add_target(regress,
				   (struct target){ model_at(i)->name, model_at(i), false });
	if (regress->options.lib_dir)
		check_lib_dir(regress);
	if (regress->options.lib_dir && devices)
		environment_add_rdma_core(regress->options.lib_dir);
	/* Cases on one device would share its limits. */
	if (!regress->options.jobs)
		regress->options.jobs = devices ? 1 : processor_count();
}

static void read_installed_lists(struct regress *regress)
{
	known_read(&regress->known, own_file("known/unsupported.known", PKGDATA_FROM_BIN));
	if (regress->known_path_count)
		return;
	known_read(&regress->known, own_file("known/upstream-bugs.known", PKGDATA_FROM_BIN));
	if (regress->options.kernel)
		known_read(&regress->known, own_file("known/linux-bugs.known", PKGDATA_FROM_BIN));
}

/* Every target has the same libibverbs. */
static void find_release(struct regress *regress, const struct result *listing)
{
	const char *text = listing->output;
	char *path, *real;

	while ((path = next_tagged(&text, TAG_LIBRARY)) && !strstr(basename(path), "libibverbs"))
		free(path);
	real = path ? realpath(path, NULL) : NULL;
	if (real && !regress->known.release.major &&
	    !release_of_library(real, &regress->known.release)) {
		regress->known.release = NEWEST_RELEASE;
		printf("# the name of libibverbs has no release, so it counts as the newest\n");
	}
	free(real);
	free(path);
}

static void show_library(const struct target *target, const char *path)
{
	char *real = realpath(path, NULL);

	printf("# %s uses %s\n", target->label, real ?: path);
	free(real);
}

/* Of two copies the one loaded first serves. False unless that is from --lib-dir, if given. */
static bool show_first(const struct regress *regress, const struct result *listing,
		       const char *part)
{
	const char *text = listing->output, *root = regress->lib_root;
	bool genuine;
	char *path;

	while ((path = next_tagged(&text, TAG_LIBRARY)) && !strstr(basename(path), part))
		free(path);
	if (!path)
		return !root;
	show_library(listing->target, path);
	genuine = !root || (starts_with(path, root) && path[strlen(root)] == '/');
	free(path);
	return genuine;
}

/* Which provider drives a real device is not known here, so all are shown for one. */
static bool show_libraries(const struct regress *regress, const struct result *listing)
{
	const struct model *model = listing->target->model;
	const char *text = listing->output;

	if (model)
		return show_first(regress, listing, "libibverbs") &&
		       show_first(regress, listing, model->vendor);
	for (char *path; (path = next_tagged(&text, TAG_LIBRARY)); free(path))
		show_library(listing->target, path);
	return true;
}

static bool is_wanted(const struct regress *regress, const char *name)
{
	for (size_t i = 0; i < regress->filter_count; i++)
		if (case_matches(regress->filters[i], name))
			return true;
	return !regress->filter_count;
}

/*
 * In a guest the kernel lays out the pages and has objects of its own, so no case gets its --nic
 * keys. Most others vary only the provider's work, which a guest is slow at, so they need a filter.
 */
static bool suits_kernel(const struct regress *regress, const char *name, const char *keys)
{
	static const char *const by_default[] = {
		"@(open|objects|arguments|mr|lifetime/*/cycle)",
		"@(mix|sges|geometry|lengths|cq|events|srq|windows|flush|reset|destroy)/*/post",
	};

	if (!regress->options.kernel)
		return true;
	if (keys && *keys)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(by_default); i++)
		if (case_matches(by_default[i], name))
			return true;
	return regress->filter_count;
}

static void add_result(struct regress *regress, struct result result)
{
	size_t *count = &regress->report.total;

	if (is_pow2(*count + 1))
		regress->results =
			xreallocarray(regress->results, 2 * (*count + 1), sizeof(result));
	regress->results[(*count)++] = result;
}

static void add_cases(struct regress *regress, const struct result *listing)
{
	const char *text = listing->output;

	for (char *line; (line = next_tagged(&text, TAG_CASE));) {
		char *keys = line, *name = strsep(&keys, " ");
		bool runs = is_wanted(regress, name) && suits_kernel(regress, name, keys);

		if (!runs)
			known_leave_out(&regress->known, listing->target, name);
		if (runs)
			add_result(regress,
				   (struct result){ .target = listing->target,
						    .name = name,
						    .nic_keys = xasprintf("%s", keys ?: "") });
		else
			free(line);
	}
}

static void add_kernel_cases(struct regress *regress, const struct target *target)
{
	char *listing = output_of((const char *[]){ regress->options.guest_program, "list", NULL });
	const char *text = listing;

	if (!starts_with(listing, TAG_CASE))
		untestable(regress->options.guest_program, listing);
	for (char *line; (line = next_tagged(&text, TAG_CASE));) {
		char *rest = line, *name = strsep(&rest, " "), *keys = strsep(&rest, " ");

		if (!is_wanted(regress, name))
			known_leave_out(&regress->known, target, name);
		if (is_wanted(regress, name))
			add_result(regress, (struct result){ .target = target,
							     .name = name,
							     .nic_keys = xasprintf("%s", keys),
							     .needs_kernel = true,
							     .kernel_words = rest });
		else
			free(line);
	}
	free(listing);
}

/* It stands for all the cases of its target, which are not known. */
static void add_failed_listing(struct regress *regress, struct result *listing)
{
	listing->name = xasprintf(OPEN_CASE);
	add_result(regress, *listing);
	*listing = (struct result){ .target = listing->target };
}

static bool has_provider_file(const struct regress *regress, const struct model *model)
{
	static const char *const folders[] = { ".", "libibverbs" };
	char *pattern = xasprintf("lib%s-rdmav*.so", model->vendor);
	bool found = false;

	for (size_t i = 0; regress->lib_root && i < ARRAY_SIZE(folders); i++) {
		char *folder = xasprintf("%s/%s", regress->lib_root, folders[i]);
		DIR *dir = opendir(folder);

		for (struct dirent *entry; dir && (entry = readdir(dir));)
			found |= !fnmatch(pattern, entry->d_name, 0);
		if (dir)
			closedir(dir);
		free(folder);
	}
	free(pattern);
	return found;
}

static bool take_listing(struct result *listing, void *context)
{
	struct regress *regress = context;
	const struct target *target = listing->target;
	bool genuine = show_libraries(regress, listing);
	bool is_absent = listing->verdict == VERDICT_SKIPPED ||
			 (!genuine && listing->verdict == VERDICT_PASSED);

	find_release(regress, listing);
	if (is_absent && !target->asked_for && has_provider_file(regress, target->model)) {
		free(listing->skip_reason);
		listing->skip_reason =
			xasprintf("the build's provider does not load, or does not take this NIC");
		listing->verdict = VERDICT_SKIPPED;
	} else if (is_absent) {
		const char *why = target->model ? "this rdma-core has no provider for it" :
						  listing->skip_reason;

		if (target->asked_for)
			untestable(target->label, why);
		printf("# %s is left out: %s\n", target->label, why);
		return true;
	}
	regress->testable = true;
	if (listing->verdict == VERDICT_PASSED)
		add_cases(regress, listing);
	else
		add_failed_listing(regress, listing);
	if (regress->options.kernel)
		add_kernel_cases(regress, target);
	return true;
}

static void plan(struct regress *regress)
{
	struct result *listings = xzalloc(regress->target_count * sizeof(*listings));

	for (size_t i = 0; i < regress->target_count; i++)
		listings[i].target = &regress->targets[i];
	execute_all(&regress->options, listings, regress->target_count, take_listing, regress);
	for (size_t i = 0; i < regress->target_count; i++)
		result_free(&listings[i]);
	free(listings);
	if (!regress->testable)
		untestable(regress->options.lib_dir ?: "the system's rdma-core",
			   "it has no provider for any model");
	if (!regress->report.total)
		usage_error("no case matches --filter %s; --list shows them", regress->filters[0]);
}

static bool take_result(struct result *result, void *context)
{
	struct regress *regress = context;

	known_apply(&regress->known, result);
	tap_result(&regress->report, result);
	return result->verdict != VERDICT_FAILED || !regress->options.stop_early;
}

static int run_cases(struct regress *regress)
{
	FILE *junit = regress->junit ? fopen(regress->junit, "we") : NULL;
	struct report *report = &regress->report;
	uint64_t start = monotonic_now();
	int status;

	if (regress->junit && !junit)
		usage_error("--junit %s: %s", regress->junit, strerror(errno));
	report->options = &regress->options;
	report->progress = isatty(STDERR_FILENO);
	report->is_brief = isatty(STDOUT_FILENO);
	(regress->options.kernel ? execute_in_guests : execute_all)(
		&regress->options, regress->results, report->total, take_result, regress);
	status = tap_finish(report, &regress->known, regress->results, monotonic_now() - start);
	if (junit) {
		junit_write(junit, &regress->options, regress->results, report->done);
		if (ferror(junit) | fclose(junit))
			untestable(regress->junit, strerror(errno));
	}
	return status;
}

int regress_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "nic", required_argument, NULL, 'n' },
		{ "device", required_argument, NULL, 'd' },
		{ "lib-dir", required_argument, NULL, 'l' },
		{ "kernel", required_argument, NULL, 'K' },
		{ "modules", required_argument, NULL, 'M' },
		{ "filter", required_argument, NULL, 'f' },
		{ "known", required_argument, NULL, 'k' },
		{ "junit", required_argument, NULL, 'x' },
		{ "jobs", required_argument, NULL, 'j' },
		{ "timeout", required_argument, NULL, 't' },
		{ "stop", no_argument, NULL, 's' },
		{ "list", no_argument, NULL, 'L' },
		{ "compare", no_argument, NULL, 'c' },
		{ 0 },
	};
	static struct regress regress;

	regress.options.known_paths = xzalloc(argc * sizeof(*regress.options.known_paths));
	regress.filters = xzalloc(argc * sizeof(*regress.filters));
	for (int option; (option = next_option(argc, argv, options)) != -1;)
		take_option(&regress, option);
	if (regress.compare && argc - optind != 2)
		usage_error("--compare needs two files of TAP output");
	if (regress.compare)
		return compare_runs(argv[optind], argv[optind + 1]);
	no_more_operands(argc, argv);
	complete_options(&regress);
	regress.options.suite = own_file(SUITE_PROGRAM, PKGLIBEXEC_FROM_BIN);
	read_installed_lists(&regress);
	plan(&regress);
	if (!regress.list_only)
		return run_cases(&regress);
	for (size_t i = 0; i < regress.report.total; i++)
		printf("%s %s\n", regress.results[i].target->label, regress.results[i].name);
	return EXIT_SUCCESS;
}
