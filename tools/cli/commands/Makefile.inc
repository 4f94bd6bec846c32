rnicemu_SOURCES += \
	tools/cli/commands/daemon.c \
	tools/cli/commands/fault.c tools/cli/commands/fault.h \
	tools/cli/commands/mem.c tools/cli/commands/mem.h \
	tools/cli/commands/models.c \
	tools/cli/commands/run.c \
	tools/cli/commands/show.c \
	tools/cli/commands/top.c \
	tools/cli/commands/trace.c
