rnicemu_SOURCES += \
	tools/cli.c tools/cli.h \
	tools/client.c tools/client.h \
	tools/cmd_daemon.c \
	tools/cmd_fault.c tools/cmd_fault.h \
	tools/cmd_mem.c tools/cmd_mem.h \
	tools/cmd_models.c \
	tools/cmd_run.c \
	tools/cmd_show.c \
	tools/cmd_top.c \
	tools/cmd_trace.c \
	tools/environment.c tools/environment.h \
	tools/launch.c tools/launch.h \
	tools/launch_options.c \
	tools/main.c \
	tools/place.c tools/place.h \
	tools/table.c tools/table.h \
	tools/timeline.c tools/timeline.h \
	tools/ulp.c tools/ulp.h

EXTRA_DIST += tools/demo.sh tools/setup.sh tools/test.sh tools/share/rnicemu.service.in
dist_doc_DATA += tools/share/github-actions.yml
dist_man_MANS += tools/share/rnicemu.1
