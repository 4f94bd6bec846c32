/* The rnicemu command: its subcommands and their help. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "config.h"
#include "tools/cli/commands/fault.h"
#include "tools/cli/commands/mem.h"
#include "tools/cli/environment.h"
#include "tools/cli/launch.h"
#include "tools/regress/runner/regress.h"

#define SERVICE_HELP                                                                           \
	"  --vxlan LOCAL,PEER[,PEER]   join the switch to others; each end is IP[:PORT]\n"     \
	"  --pcap FILE                 capture every packet\n"                                 \
	"  --fault RULE                inject a fault; see `rnicemu fault --help`\n"           \
	"  --seed N                    repeat the faults and page layouts of an earlier run\n" \
	"  --strict                    report what hardware assumes but does not check\n"      \
	"  --log FILE                  append the daemon's log to FILE\n"                      \
	"  --quiet                     leave explaining lines to the log\n"

#define DAEMON_HELP                                                                      \
	"  --nic MODEL[,KEY=VALUE]...  add a NIC; the default is --nic mlx5 --nic hns\n" \
	"  --allow-user USER           let this user connect too, with the rights of the owner\n" SERVICE_HELP

#define NIC_HELP                                                                          \
	"\nMODEL is connectx4, connectx5 (= mlx5), connectx6, connectx6dx, connectx7,\n"  \
	"hip08 (= hns) or hip09.\n"                                                       \
	"KEY is a limit that `rnicemu models` lists, as in max_sge_rd=4, or one of:\n"    \
	"  advertised_LIMIT=N, to report another value than the one that is enforced\n"   \
	"  name=NAME  addr=IP|INTERFACE  mtu=256..4096  udp_port=N  gso=off\n"            \
	"  socket_buffer=SIZE  first_gid=N  sysfs_refresh=TIME\n"                         \
	"  net=IP/PREFIX, for an address on the switch in place of a UDP socket\n"        \
	"  pages=scattered|contiguous|random|64K|2M|1G  max_segment=SIZE\n"               \
	"  page_sizes=4K:2M:1G  memlock=rlimit|SIZE  mtt_entries=N  page_list=N|DRIVER\n" \
	"  fmr_pages=N\n"                                                                 \
	"  like=FILE (a saved `ibv_devinfo -v`)  hca=NAME (a device in that file)\n"      \
	"  pci=SOCKET (for a QEMU of your own, and not for processes)\n"

static const struct subcommand_row {
	const char *name;
	subcommand *main;
	const char *synopsis, *summary, *help;
} commands[] = {
	{ "run", run_main, "[OPTIONS] [--] COMMAND...",
	  "run COMMAND and its children with the NICs, and exit with its status",
	  DAEMON_HELP
	  "  --lib-dir DIR               use the rdma-core build that has DIR/libibverbs.so.1\n"
	  "  --share                     give the options to your daemon, so that a command in\n"
	  "                              another terminal reaches the same NICs\n"
	  "  --error-exitcode N          exit with N if a mistake of COMMAND was explained\n"
	  "  --allow NAME[,NAME]...      except these, which end their lines in brackets\n"
	  "\nIt joins your daemon, starting one if need be. With an option for the daemon and no\n"
	  "--share it gets a daemon of its own, which ends with COMMAND.\n" NIC_HELP },
	{ "vm", vm_main, "[OPTIONS] [--] [COMMAND...]",
	  "run COMMAND, or a shell, in a guest whose own kernel drives the NIC",
	  "  --kernel SUITE|DIR|IMAGE    Debian's kernel of bookworm, trixie (the default) or\n"
	  "                              trixie-backports; a kernel build tree; or a bzImage\n"
	  "  --modules DIR               use the .ko files in DIR in place of the kernel's own\n"
	  "  --guests N                  run COMMAND in N guests on one switch\n"
	  "  --append WORDS              add to the kernel's command line\n"
	  "  --nic MODEL[,KEY=VALUE]...  give each guest this NIC; the default is mlx5\n" SERVICE_HELP
	  "\nCOMMAND runs as root in the current folder. It sees this machine's files, and what it\n"
	  "writes to them is discarded. mlx5_0 is up at 192.0.2.N/24, with N in RNICEMU_GUEST.\n"
	  "The status is COMMAND's, or 125 if a guest did not boot, hung, or had a kernel warning\n"
	  "or oops. QEMU and the kernel are fetched once from Debian, into ~/.cache/rnicemu.\n"
	  "Set RNICEMU_SOCKET to a new path, for `show`, `top`, `trace` and `fault` to find it.\n" NIC_HELP },
	{ "daemon", daemon_main, "[OPTIONS] [--detach]", "serve NICs until stopped",
	  DAEMON_HELP
	  "  --export DIR                serve containers that mount DIR, and preload\n"
	  "                              DIR/rnicemu-preload.so\n"
	  "  --detach                    go to the background, and return once ready\n" NIC_HELP },
	{ "stop", stop_main, "", "stop the daemon, and return once it is gone", "" },
	{ "env", env_main, "[--quiet]", "print the exports that give a shell the daemon's NICs",
	  "  --quiet  leave explaining lines to the daemon's log\n"
	  "\nUse it as: eval \"$(rnicemu env)\"\n" },
	{ "models", models_main, "[--nic SPEC]... [--ulp] [--json]",
	  "list the models and their limits",
	  "  --nic SPEC  list this NIC instead, with its overrides or like=FILE\n"
	  "  --ulp       list the largest I/O of iSER, SRP, NVMe, the rw API and xprtrdma\n"
	  "  --json      print JSON\n" },
	{ "show", show_main, "nics|qps|cqs|srqs|mrs|cm|counters|daemon|log [--json]",
	  "look inside the daemon", "  --json  print JSON, which has more fields\n" },
	{ "top", top_main, "[--interval SECONDS] [--count N]", "watch rates and errors",
	  "  --interval SECONDS  between updates; the default is 1\n"
	  "  --count N           leave after N updates\n" },
	{ "trace", trace_main, "[OPTIONS] [[--] COMMAND...]",
	  "follow requests from doorbell to completion",
	  "  --nic NAME     only this NIC\n"
	  "  --pid PID      only the QPs of this process\n"
	  "  --qp NUMBER    only QPs of this number\n"
	  "  --count N      leave after N events\n"
	  "  --chrome FILE  write Chrome trace JSON, for Perfetto; - is standard output\n"
	  "\nWith a COMMAND it traces while that runs, and exits with its status. To get a daemon\n"
	  "for it too: rnicemu run rnicemu trace COMMAND\n" },
	{ "translate", translate_main, "KEY VA [--nic NAME] [--json]",
	  "walk a key's tables to the physical address",
	  "  --nic NAME  the NIC, if several have that key\n"
	  "  --json      print JSON\n" },
	{ "pgsz", pgsz_main, "[OPTIONS] ADDRESS LENGTH RUN...",
	  "choose the page size for a physical layout, with no daemon",
	  "  --nic SPEC          take the page sizes from this NIC; the default is mlx5\n"
	  "  --page-sizes LIST   4K:2M:1G, or a bitmap\n"
	  "  --max-segment SIZE  the longest scatterlist entry; the default is 2G\n"
	  "  --scatterlist       print its entries too\n"
	  "  --iova ADDRESS      if it is not ADDRESS\n"
	  "  --form 2019|2020    use an older form of the algorithm\n"
	  "  --json              print JSON\n"
	  "\nEach RUN of contiguous physical pages is PA+SIZE or PA:PAGES, as in\n"
	  "  rnicemu pgsz 0x40000000 2M 0x80000000+64K 0x90010000:496\n" },
	{ "fault", fault_main, "[RULE...] [--clear] [--json]",
	  "add, clear or list the fault rules of the daemon",
	  "  --clear  remove every rule, and bring back ports and removed NICs\n"
	  "  --json   print the rules as JSON\n"
	  "\nRULE is FAULT[=VALUE][,KEY=VALUE]..., as in drop=1%,nic=hns_0. The faults:\n"
	  "  drop=1%  duplicate=1%  reorder=1%  corrupt=1%  ecn=1%  delay=2ms  rate=100Mbit\n"
	  "  port=down|up  device=remove|add  fatal=qp|cq|srq|device\n"
	  "  fail=VERB  status=STATUS  rnr\n"
	  "  late_completion=1ms  late_read=1ms  late_placement=50us  pgsz=2019\n"
	  "The keys: nic qp cq srq opcode queue nth every count chance after for\n"
	  "  jitter by errno gids\n" },
	{ "regress", regress_main, "[OPTIONS]",
	  "test an rdma-core build's providers, or a kernel, and print TAP",
	  "  --nic SPEC         test this NIC; the default is every model\n"
	  "  --device NAME      test a real device, or with RNICEMU_SOCKET set a NIC of that daemon\n"
	  "  --lib-dir DIR      use the rdma-core build that has DIR/libibverbs.so.1\n"
	  "  --kernel KERNEL    test this Debian suite's kernel, build tree or bzImage, in guests\n"
	  "  --modules DIR      lay the .ko files under DIR over that kernel's\n"
	  "  --filter PATTERN   run only these cases, as in slots/rc or '*/inline-*'\n"
	  "  --list             print the cases' names\n"
	  "  --known FILE       expect the failures that FILE lists, in place of upstream's\n"
	  "  --junit FILE       write JUnit XML too\n"
	  "  --stop             end at the first failure\n"
	  "  --jobs N           cases at once; the default is one for each processor\n"
	  "  --timeout SECONDS  how long a completion may take: 5, or 30 in a guest\n"
	  "  --compare A B      print where two saved runs differ, and run nothing\n"
	  "\nIt exits with 0, with 1 if a case failed, or with 125 if the build cannot be tested.\n" },
};

static const struct subcommand_row *running;

void print_help(void)
{
	if (running) {
		printf("Usage: rnicemu %s %s\n       %s\n%s%s", running->name, running->synopsis,
		       running->summary, running->help[0] ? "\n" : "", running->help);
		return;
	}
	puts("Usage: rnicemu SUBCOMMAND [ARGUMENTS]\n"
	     "Emulates mlx5 and hns RoCEv2 NICs for unmodified RDMA programs.\n");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-10s %s\n", commands[i].name, commands[i].summary);
	puts("\n`rnicemu SUBCOMMAND --help` and rnicemu(1) say more; --version prints the version.");
}

static int dispatch(int argc, char **argv)
{
	if (!argc)
		usage_error("a subcommand is needed; try `rnicemu --help`");
	if (!strcmp(argv[0], "--help") || !strcmp(argv[0], "-h")) {
		print_help();
		return EXIT_SUCCESS;
	}
	if (!strcmp(argv[0], "--version")) {
		puts(PACKAGE_STRING);
		return EXIT_SUCCESS;
	}
	for (running = commands; running < commands + ARRAY_SIZE(commands); running++)
		if (!strcmp(running->name, argv[0]))
			return running->main(argc, argv);
	usage_error("unknown %s '%s'; try `rnicemu --help`",
		    argv[0][0] == '-' ? "option" : "subcommand", argv[0]);
}

/* Keeps our sockets off the numbers of closed standard streams; COMMAND still finds them closed. */
static void reserve_standard_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR | O_CLOEXEC);
}

int main(int argc, char **argv)
{
	int status;

	environment_leave_preload(argv);
	reserve_standard_streams();
	launch_keep_arguments(argv);
	status = dispatch(argc - 1, argv + 1);
	if (fflush(stdout) || ferror(stdout))
		die("cannot write to standard output: %s", strerror(errno));
	return status;
}
