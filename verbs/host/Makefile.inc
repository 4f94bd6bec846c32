libnic_a_SOURCES += \
	verbs/host/sysfs.c verbs/host/sysfs.h \
	verbs/host/tree.c verbs/host/tree.h

librnicemu_preload_la_SOURCES += \
	verbs/preload/net.c \
	verbs/preload/path.c verbs/preload/path.h \
	verbs/preload/path_lookup.c \
	verbs/preload/path_open.c \
	verbs/preload/path_tree.h \
	verbs/preload/stat.c
