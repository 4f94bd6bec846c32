rnicemu_SOURCES += \
	tools/vm/subcommand.c \
	tools/vm/console.c tools/vm/console.h \
	tools/vm/guest.c tools/vm/guest.h \
	tools/vm/protocol.h \
	tools/vm/qemu.c tools/vm/qemu.h \
	tools/vm/supervise.c tools/vm/supervise.h \
	tools/vm/tsc.c tools/vm/tsc.h

# It is a guest's first process, where a sanitizer's runtime would cost seconds.
noinst_PROGRAMS += rnicemu-agent
rnicemu_agent_SOURCES = tools/vm/agent.c
rnicemu_agent_CFLAGS = $(COMMON_CFLAGS)

# The command looks for these relative to itself, so the build tree needs copies.
guest_files = guest/fetch.sh guest/init.sh guest/prepare.sh
noinst_DATA = $(guest_files)
CLEANFILES += $(guest_files)
EXTRA_DIST += tools/vm/fetch.sh tools/vm/init.sh tools/vm/prepare.sh

guest/%.sh: tools/vm/%.sh
	$(AM_V_GEN)$(MKDIR_P) guest && $(INSTALL_DATA) $< $@
