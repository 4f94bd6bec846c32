#include "tools/vm/qemu.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/cli/cli.h"
#include "tools/vm/tsc.h"

/*
 * The console shows warnings and worse. An oops or a hung task ends the guest, and so does any
 * reboot. The rest leaves out what costs seconds without KVM and means nothing to a guest.
 */
#define KERNEL_PARAMETERS                                                               \
	"console=ttyS0 loglevel=5 panic=-1 oops=panic sysctl.kernel.hung_task_panic=1 " \
	"mitigations=off cryptomgr.notests no_timer_check tsc=reliable"

void words_add(struct words *words, const char *format, ...)
{
	va_list args;

	words->list = xreallocarray(words->list, words->count + 2, sizeof(*words->list));
	va_start(args, format);
	if (vasprintf(&words->list[words->count], format, args) < 0)
		die("out of memory");
	va_end(args);
	words->list[++words->count] = NULL;
}

void words_free(struct words *words)
{
	while (words->count)
		free(words->list[--words->count]);
	free(words->list);
	words->list = NULL;
}

static _Noreturn void cannot(const char *what)
{
	complain("cannot %s: %s", what, strerror(errno));
	exit(EXIT_NO_DAEMON);
}

struct child {
	char **argv;
	int output, errors;
	int inherited[2];
	int death_signal;
};

/* In a session of its own, so that the keys and signals of a terminal are ours to deal with. */
static pid_t spawn(const struct child *child)
{
	pid_t parent = getpid(), pid = fork();

	if (pid < 0)
		cannot("start a process");
	if (pid)
		return pid;
	signal(SIGTERM, SIG_DFL);
	signal(SIGPIPE, SIG_DFL);
	prctl(PR_SET_PDEATHSIG, child->death_signal);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	setsid();
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(child->output, STDOUT_FILENO);
	dup2(child->errors, STDERR_FILENO);
	for (size_t i = 0; i < ARRAY_SIZE(child->inherited); i++)
		fcntl(child->inherited[i], F_SETFD, 0);
	execvp(child->argv[0], child->argv);
	complain("cannot run %s: %s", child->argv[0], strerror(errno));
	_exit(EXIT_NOT_FOUND);
}

bool boot_prepare(struct boot *boot)
{
	char *script = own_file("guest/prepare.sh", PKGLIBEXEC_FROM_BIN);
	char *agent = own_file("rnicemu-agent", PKGLIBEXEC_FROM_BIN);
	char initramfs[32], *word = NULL;
	char *argv[] = { "bash",    script, (char *)boot->kernel, (char *)boot->modules, agent,
			 initramfs, NULL };
	int ends[2], status = -1;
	size_t size = 0;
	FILE *output;
	pid_t pid;

	boot->initramfs = memfd_create("initramfs", MFD_CLOEXEC);
	if (boot->initramfs < 0 || pipe2(ends, O_CLOEXEC))
		cannot("prepare a guest");
	snprintf(initramfs, sizeof(initramfs), "/proc/self/fd/%d", boot->initramfs);
	pid = spawn(&(struct child){
		argv, ends[1], STDERR_FILENO, { boot->initramfs, boot->initramfs }, SIGTERM });
	close(ends[1]);
	output = fdopen(ends[0], "r");
	if (!output)
		cannot("prepare a guest");
	while (getdelim(&word, &size, '\0', output) > 0)
		words_add(&boot->qemu, "%s", word);
	fclose(output);
	waitpid(pid, &status, 0);
	free(word);
	free(agent);
	free(script);
	return status == 0;
}

static void add_option(struct words *words, const char *option, const char *value)
{
	words_add(words, "%s", option);
	words_add(words, "%s", value);
}

static void add_nic(struct words *words, const char *socket)
{
	json_t *device = json_pack("{ss s{ss ss}}", "driver", "vfio-user-pci", "socket", "type",
				   "unix", "path", socket);
	char *text = json_dumps(device, JSON_COMPACT);

	if (!text)
		usage_error("QEMU cannot name the socket %s, which is not UTF-8", socket);
	add_option(words, "-device", text);
	free(text);
	json_decref(device);
}

static void add_machine(struct words *words, const struct boot *boot, int channel)
{
	words_add(words, "-nodefaults");
	words_add(words, "-no-user-config");
	words_add(words, "-no-reboot");
	add_option(words, "-machine",
		   "q35,memory-backend=ram,sata=off,smbus=off,i8042=off,smm=off");
	add_option(words, "-smp", "2");
	add_option(words, "-display", "none");
	add_option(words, "-serial", "stdio");
	add_option(words, "-virtfs",
		   "local,path=/,mount_tag=host,readonly=on,security_model=none,multidevs=remap");
	words_add(words, "-object");
	words_add(words, "memory-backend-memfd,id=ram,share=on,size=%" PRIu64 "M",
		  boot->memory / MiB);
	words_add(words, "-chardev");
	words_add(words, "socket,id=agent,fd=%d", channel);
	add_option(words, "-device", "virtio-serial-pci,max_ports=2");
	add_option(words, "-device", "virtserialport,chardev=agent,name=rnicemu");
	words_add(words, "-initrd");
	words_add(words, "/proc/self/fd/%d", boot->initramfs);
}

struct qemu qemu_start(const struct boot *boot, unsigned int number, const struct words *sockets)
{
	struct words words = { 0 };
	int channel[2], console[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) ||
	    pipe2(console, O_CLOEXEC))
		cannot("make a channel to a guest");
	for (size_t i = 0; i < boot->qemu.count; i++)
		words_add(&words, "%s", boot->qemu.list[i]);
	add_machine(&words, boot, channel[1]);
	for (size_t i = 0; i < sockets->count; i++)
		add_nic(&words, sockets->list[i]);
	words_add(&words, "-append");
	words_add(&words,
		  KERNEL_PARAMETERS " tsc_early_khz=%" PRIu64
				    " RNICEMU_GUEST=%u RNICEMU_NICS=%zu %s",
		  tsc_khz(), number, sockets->count, boot->append);
	pid = spawn(&(struct child){
		words.list, console[1], console[1], { channel[1], boot->initramfs }, SIGKILL });
	words_free(&words);
	close(channel[1]);
	close(console[1]);
	return (struct qemu){ .pid = pid, .channel = channel[0], .console = console[0] };
}
