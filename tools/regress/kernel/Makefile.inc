noinst_PROGRAMS += rnicemu-regress-guest
rnicemu_regress_guest_SOURCES = \
	tools/regress/kernel/consumer.h \
	tools/regress/kernel/consumers.c \
	tools/regress/kernel/disk.c \
	tools/regress/kernel/disk.h \
	tools/regress/kernel/driver.c \
	tools/regress/kernel/iser.c \
	tools/regress/kernel/main.c \
	tools/regress/kernel/nfs.c \
	tools/regress/kernel/nvme.c \
	tools/regress/kernel/pages.c \
	tools/regress/kernel/pages.h \
	tools/regress/kernel/protocol.h \
	tools/regress/kernel/regions.c \
	tools/regress/kernel/scsi.c \
	tools/regress/kernel/serve.c \
	tools/regress/kernel/srp.c \
	tools/regress/kernel/suite.h \
	tools/regress/kernel/sweeps.c \
	tools/regress/kernel/system.c \
	tools/regress/kernel/system.h
rnicemu_regress_guest_LDADD = librig.a libnic.a $(VERBS_LIBS)
