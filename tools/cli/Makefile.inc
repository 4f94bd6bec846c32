rnicemu_SOURCES += \
	tools/cli/cli.c tools/cli/cli.h \
	tools/cli/client.c tools/cli/client.h \
	tools/cli/environment.c tools/cli/environment.h \
	tools/cli/launch.c tools/cli/launch.h \
	tools/cli/launch_options.c \
	tools/cli/main.c \
	tools/cli/mistakes.c \
	tools/cli/mistakes.h \
	tools/cli/reach.c \
	tools/cli/reach.h \
	tools/cli/rows.c tools/cli/rows.h \
	tools/cli/socket_path.c tools/cli/socket_path.h \
	tools/cli/table.c tools/cli/table.h \
	tools/cli/timeline.c tools/cli/timeline.h \
	tools/cli/ulp.c tools/cli/ulp.h
