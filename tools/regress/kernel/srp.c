/* SRP: ib_srp and ib_srpt, which meet through rdma_cm. */
#include <inttypes.h>
#include <unistd.h>

#include "tools/regress/kernel/consumer.h"
#include "tools/regress/kernel/system.h"

#define FABRIC SCSI_TARGET "/srpt"
#define LISTENER FABRIC "/discovery_auth/rdma_cm_port"
#define PORT "5555"
#define TARGET_ID "/sys/module/ib_srpt/parameters/srpt_service_guid"
#define ADD_TARGET "/sys/class/infiniband_srp/srp-" DEVICE "-1/add_target"
#define ACL "/acls/" ADDRESS

static const char *group;

/* ib_srpt names a port by the second half of its first GID. */
static const char *port_name(void)
{
	const char *gid = read_line(PORT_FOLDER "/gids/0");

	return gid + (strlen(gid) + 1) / 2;
}

static void start_target(const struct settings *settings)
{
	group = text_of(FABRIC "/%s/tpgt_1", port_name());
	scsi_make_group(group);
	make_folder(text_of("%s" ACL "/lun_0", group));
	CHECKED(symlink(text_of("%s/lun/lun_0", group), text_of("%s" ACL "/lun_0/image", group)));
	set_attributes(group, settings->target);
	set_attributes(group, "enable=1");
	write_text(LISTENER, PORT);
}

/* The defaults would keep a command to 12 pieces, which is far from any limit of the device. */
static const char *connect_initiator(const struct settings *settings)
{
	unsigned int depth = settings->depth ?: 16;
	uint64_t id = read_number(TARGET_ID);
	const char *options = text_of("id_ext=%016" PRIx64 ",ioc_guid=%016" PRIx64 ",src=" ADDRESS
				      ",dest=" ADDRESS ":" PORT ",queue_size=%u,max_cmd_per_lun=%u"
				      ",max_sect=8192,cmd_sg_entries=255,sg_tablesize=1024,%s",
				      id, id, depth, depth, settings->initiator ?: "");
	int err;

	set_attributes("/sys/module/ib_srp/parameters", "reconnect_delay=1 fast_io_fail_tmo=off");
	/* The last case's target port is forgotten a little after its SCSI host has gone. */
	WAIT_FOR((err = try_write(ADD_TARGET, options)) != EEXIST, "the last connection to go");
	if (err)
		rig_fail("the login with %s: %s", options, strerror(err));
	return scsi_await_disk();
}

static void disconnect(void)
{
	const char *port = first_match("/sys/class/srp_remote_ports/*");

	/* It may be on its way out already. */
	if (port)
		try_write(text_of("%s/delete", port), "1");
	scsi_await_no_host();
}

static void stop_target(void)
{
	write_text(LISTENER, "0");
	CHECKED(unlink(text_of("%s" ACL "/lun_0/image", group)));
	CHECKED(rmdir(text_of("%s" ACL "/lun_0", group)));
	CHECKED(rmdir(text_of("%s" ACL, group)));
	scsi_remove_group(group);
	CHECKED(rmdir(FABRIC));
}

static const struct mode modes[] = {
	{ "12-pieces", { .initiator = "cmd_sg_entries=12,sg_tablesize=12,ch_count=1" } },
	{ "no-immediate", { .module = "ib_srp", .parameters = "use_imm_data=0" } },
	{ "srq", { .target = "attrib/use_srq=1" } },
	{ "global-rkey", { .module = "ib_srp", .parameters = "register_always=0" } },
	{ "never-register",
	  { .initiator = "sg_tablesize=255",
	    .module = "ib_srp",
	    .parameters = "register_always=0 never_register=1" } },
	{ 0 },
};

const struct consumer srp_consumer = {
	.name = "srp",
	.modules = SCSI_MODULES " ib_srpt ib_srp",
	.rdma_modules = "ib_srp ib_srpt",
	.least_depth = 1,
	.most_depth = 126,
	.modes = modes,
	.start_target = start_target,
	.connect = connect_initiator,
	.disconnect = disconnect,
	.stop_target = stop_target,
};
