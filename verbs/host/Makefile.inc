libnic_a_SOURCES += \
	verbs/host/gids.c verbs/host/gids.h \
	verbs/host/hotplug.c verbs/host/hotplug.h \
	verbs/host/layout.c verbs/host/layout.h \
	verbs/host/sysfs.c verbs/host/sysfs.h \
	verbs/host/tree.c verbs/host/tree.h
