/* The image as a LUN of the kernel's SCSI target, and the disk that an initiator makes of it. */
#include <inttypes.h>
#include <unistd.h>

#include "tools/regress/kernel/consumer.h"
#include "tools/regress/kernel/system.h"

#define BACKSTORES SCSI_TARGET "/core/fileio_0"
#define BACKSTORE BACKSTORES "/image"

void scsi_make_group(const char *group)
{
	make_folder(BACKSTORE);
	write_text(BACKSTORE "/control",
		   text_of("fd_dev_name=" IMAGE ",fd_dev_size=%" PRIu64, IMAGE_SIZE));
	write_text(BACKSTORE "/enable", "1");
	make_folder(text_of("%s/lun/lun_0", group));
	CHECKED(symlink(BACKSTORE, text_of("%s/lun/lun_0/image", group)));
}

void scsi_remove_group(const char *group)
{
	CHECKED(unlink(text_of("%s/lun/lun_0/image", group)));
	CHECKED(rmdir(text_of("%s/lun/lun_0", group)));
	CHECKED(rmdir(group));
	CHECKED(rmdir(text_of("%.*s", (int)(strrchr(group, '/') - group), group)));
	CHECKED(rmdir(BACKSTORE));
	CHECKED(rmdir(BACKSTORES));
}

const char *scsi_await_disk(void)
{
	const char *path;

	WAIT_FOR((path = first_match("/dev/sd?")), "the LUN's block device");
	return path;
}

void scsi_await_no_host(void)
{
	WAIT_FOR(!first_match("/sys/class/scsi_host/*"), "the SCSI host to go");
}
