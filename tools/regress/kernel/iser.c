/* iSER: ib_iser and ib_isert. Open-iSCSI's daemon logs in, and does so again after an error. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tools/regress/kernel/consumer.h"
#include "tools/regress/kernel/system.h"

#define IQN "iqn.2014-08.org.example:regress"
#define FABRIC SCSI_TARGET "/iscsi"
#define GROUP FABRIC "/" IQN "/tpgt_1"
/* A listener on every address outlives a device. */
#define PORTAL GROUP "/np/0.0.0.0:3260"
#define NODE "exec iscsiadm -m node -T " IQN " -p " ADDRESS ":3260,1 -I iser"
#define LEAST_COMMANDS 16

static pid_t iscsid;

static void start_target(const struct settings *settings)
{
	scsi_make_group(GROUP);
	make_folder(PORTAL);
	write_text(PORTAL "/iser", "1");
	set_attributes(GROUP, "attrib/authentication=0 attrib/generate_node_acls=1 "
			      "attrib/demo_mode_write_protect=0 attrib/default_cmdsn_depth=128 "
			      "param/DefaultTime2Wait=0");
	set_attributes(GROUP, settings->target);
	set_attributes(GROUP, "enable=1");
}

static void create_file(const char *path, const char *text)
{
	close(CHECKED(creat(path, 0600)));
	write_text(path, text);
}

/* This machine's own initiator and its targets are hidden from the guest's. */
static void configure(const struct settings *settings)
{
	unsigned int depth = settings->depth ?: LEAST_COMMANDS;
	/* Only a ping tells ib_iser that its QP has failed, but a busy guest can miss one. */
	unsigned int ping_seconds = settings->may_lose_connection ? 3 : 0;

	mount_once("tmpfs", "/etc/iscsi");
	mount_once("tmpfs", "/var/lib/iscsi");
	make_folder("/run/lock/iscsi");
	create_file("/etc/iscsi/initiatorname.iscsi", "InitiatorName=" IQN "-host\n");
	create_file("/etc/iscsi/iscsid.conf",
		    text_of("node.conn[0].timeo.noop_out_interval = %u\n"
			    "node.conn[0].timeo.noop_out_timeout = %u\n"
			    "node.session.iscsi.DefaultTime2Wait = 0\n"
			    "node.session.cmds_max = %u\n"
			    "node.session.queue_depth = %u\n",
			    ping_seconds, ping_seconds,
			    (unsigned int)roundup_pow2(depth + LEAST_COMMANDS), depth));
}

static const char *connect_initiator(const struct settings *settings)
{
	configure(settings);
	iscsid = start_command("exec iscsid -f");
	run_command(NODE " -o new >/dev/null");
	run_command(NODE " --login >/dev/null");
	return scsi_await_disk();
}

static void disconnect(void)
{
	run_command(NODE " --logout >/dev/null");
	scsi_await_no_host();
	kill(iscsid, SIGKILL);
	await_process(iscsid);
}

static void stop_target(void)
{
	CHECKED(rmdir(PORTAL));
	scsi_remove_group(GROUP);
	CHECKED(rmdir(FABRIC));
}

static const struct mode modes[] = {
	{ "no-immediate", { .target = "param/ImmediateData=No" } },
	{ "unsolicited", { .target = "param/InitialR2T=No" } },
	{ "4m-commands", { .module = "ib_iser", .parameters = "max_sectors=8192" } },
	{ "global-rkey", { .module = "ib_iser", .parameters = "always_register=0" } },
	{ 0 },
};

const struct consumer iser_consumer = {
	.name = "iser",
	.modules = SCSI_MODULES " ib_isert ib_iser",
	.rdma_modules = "ib_iser ib_isert",
	.program = "iscsid",
	.least_depth = 1,
	.most_depth = 112,
	.outlives_device = true,
	.modes = modes,
	.start_target = start_target,
	.connect = connect_initiator,
	.disconnect = disconnect,
	.stop_target = stop_target,
};
