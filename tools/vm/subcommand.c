/* rnicemu vm: a command in throw-away guests, whose PCI NICs belong to a daemon of its own. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "emu/config/keys.h"
#include "emu/config/spec.h"
#include "tools/cli/launch.h"
#include "tools/vm/supervise.h"
#include "util/text.h"
#include "verbs/preload/protocol.h"

#define DEFAULT_KERNEL "trixie"
#define MEMORY_ENV "RNICEMU_GUEST_MEMORY"
#define DEFAULT_MEMORY (2 * GiB)
#define MIN_MEMORY (256 * MiB)
/* Linux takes 2,048 bytes, and our own parameters need some of them. */
#define MAX_APPEND 1536

struct vm {
	struct launch launch;
	struct boot boot;
	struct vm_job job;
	unsigned int guest_count;
	struct words nics;		   /* the values of --nic */
	struct words sockets[MAX_DEVICES]; /* of each guest's NICs */
};

static uint64_t guest_memory(void)
{
	const char *text = getenv(MEMORY_ENV);
	uint64_t bytes = DEFAULT_MEMORY;

	if (text && (!parse_size(text, &bytes) || bytes < MIN_MEMORY))
		usage_error("%s is '%s', but must be a size from 256M, such as 8G", MEMORY_ENV,
			    text);
	return bytes;
}

static unsigned int parse_guest_count(const char *text)
{
	uint64_t count;

	if (!parse_number(text, &count) || !count || count > MAX_DEVICES)
		usage_error("--guests is '%s', but must be a number from 1 to %d", text,
			    MAX_DEVICES);
	return count;
}

static void parse_options(struct vm *vm, int argc, char **argv)
{
	static const struct option options[] = {
		LAUNCH_OPTIONS,
		{ "quiet", no_argument, NULL, 'q' },
		{ "kernel", required_argument, NULL, 'k' },
		{ "modules", required_argument, NULL, 'm' },
		{ "guests", required_argument, NULL, 'g' },
		{ "append", required_argument, NULL, 'a' },
		{ 0 },
	};
	static char append[MAX_APPEND];

	vm->boot = (struct boot){ DEFAULT_KERNEL, "", append, .memory = guest_memory() };
	vm->guest_count = 1;
	for (int option; (option = next_leading_option(argc, argv, options)) != -1;) {
		switch (option) {
		case 'q':
			vm->launch.config.quiet = true;
			break;
		case 'k':
			vm->boot.kernel = optarg;
			break;
		case 'm':
			vm->boot.modules = optarg;
			break;
		case 'g':
			vm->guest_count = parse_guest_count(optarg);
			break;
		case 'a':
			if (strlen(append) + strlen(optarg) + 1 >= sizeof(append))
				usage_error("--append takes less than %d bytes", MAX_APPEND);
			text_append(append, sizeof(append), " %s", optarg);
			break;
		case OPTION_NIC:
			words_add(&vm->nics, "%s", optarg);
			break;
		default:
			launch_option(&vm->launch, option, optarg);
		}
	}
	vm->launch.configured = true;
	vm->job.command = optind < argc ? argv + optind : NULL;
}

/* With net= it is for processes, and with pci= for a QEMU of the user's own. */
static bool is_for_guests(const char *spec)
{
	char *text = xasprintf("%s", spec), *value;
	bool taken = false;

	for (char *rest = text; rest;) {
		const char *key = next_item(&rest, &value);

		taken |= !strcmp(key, "net") || !strcmp(key, "pci");
	}
	free(text);
	return !taken;
}

static void give_to_guest(struct vm *vm, unsigned int guest, const char *spec)
{
	struct daemon_config *config = &vm->launch.config;
	struct words *sockets = &vm->sockets[guest];
	char *placed = xasprintf("%s,pci=-", spec);
	struct refusal remark, why;
	struct device_config *nic;

	if (config->nic_count == MAX_DEVICES)
		usage_error("these guests need more NICs than the %d that a daemon has",
			    MAX_DEVICES);
	words_add(sockets, "%s.pci%u", vm->launch.location.socket, config->nic_count);
	nic = &config->nics[config->nic_count++];
	if (guest)
		*nic = config->nics[sockets->count -
				    1]; /* like= may name a pipe, which reads once */
	else if (spec_parse(placed, nic, &remark, &why))
		usage_error("--nic %s: %s", spec, why.text);
	else if (remark.text[0])
		complain("--nic %s: %s", spec, remark.text);
	/* The path is set apart from the rest, since it may have commas. */
	if (spec_set(nic, "pci", sockets->list[sockets->count - 1], &why))
		usage_error("--nic %s: %s", spec, why.text);
	free(placed);
}

/* Each guest gets a NIC of its own for each --nic that is for guests. */
static void add_nics(struct vm *vm)
{
	for (unsigned int guest = 0; guest < vm->guest_count; guest++) {
		for (size_t i = 0; i < vm->nics.count; i++)
			if (is_for_guests(vm->nics.list[i]))
				give_to_guest(vm, guest, vm->nics.list[i]);
		if (!vm->sockets[guest].count)
			give_to_guest(vm, guest, "mlx5");
	}
	for (size_t i = 0; i < vm->nics.count; i++)
		if (!is_for_guests(vm->nics.list[i]))
			launch_option(&vm->launch, OPTION_NIC, vm->nics.list[i]);
}

/* COMMAND gets this environment, as root, with the guest's own kmod first if it has one. */
static void enter_guest_environment(void)
{
	char *path = xasprintf("/run/rnicemu/bin:%s:/usr/local/sbin:/usr/sbin:/sbin",
			       getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin");

	setenv("PATH", path, true);
	free(path);
	setenv("USER", "root", true);
	setenv("LOGNAME", "root", true);
	unsetenv("XDG_RUNTIME_DIR");
	unsetenv(SOCKET_ENV);
}

static int run_guests(struct vm *vm)
{
	struct guest *guests = xzalloc(vm->guest_count * sizeof(*guests));
	int status;

	catch_stop_signals();
	for (unsigned int i = 0; i < vm->guest_count; i++)
		guest_start(&guests[i], &vm->boot, i + 1, &vm->sockets[i]);
	enter_guest_environment();
	status = supervise(guests, vm->guest_count, &vm->job);
	free(guests);
	/* A daemon that has crashed cannot do this. */
	for (unsigned int i = 0; i < vm->guest_count; i++)
		for (size_t n = 0; n < vm->sockets[i].count; n++)
			unlink(vm->sockets[i].list[n]);
	return status;
}

static int run(struct vm *vm)
{
	int notes[2], status, verdict;
	struct refusal why;
	pid_t daemon;

	if (pipe2(notes, O_CLOEXEC | O_NONBLOCK))
		die("cannot make a pipe: %s", strerror(errno));
	vm->job.notes = notes[0];
	vm->launch.config.guest_notes = notes[1];
	daemon = launch_private(&vm->launch, &why);
	if (daemon < 0) {
		complain("%s", why.text);
		return EXIT_NO_DAEMON;
	}
	status = run_guests(vm);
	verdict = launch_end_private(&vm->launch, daemon);
	pass_notes(&vm->job);
	obey_stop_signal();
	if (verdict == EXIT_FINDINGS)
		complain("--strict had findings while the guests ran");
	return status ?: verdict;
}

int vm_main(int argc, char **argv)
{
	static struct vm vm;
	static char folder[PATH_MAX];
	const char *socket = getenv(SOCKET_ENV);

	parse_options(&vm, argc, argv);
	if (socket && socket[0])
		socket_path_shared(&vm.launch.location);
	else
		socket_path_private(&vm.launch.location);
	add_nics(&vm);
	launch_complete(&vm.launch);
	vm.job.folder = getcwd(folder, sizeof(folder));
	if (!vm.job.folder)
		die("cannot find the current folder: %s", strerror(errno));
	signal(SIGCHLD, SIG_DFL);
	return boot_prepare(&vm.boot) ? run(&vm) : EXIT_GUEST_FAILED;
}
