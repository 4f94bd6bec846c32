libnic_a_SOURCES += \
	verbs/host/sysfs.c verbs/host/sysfs.h \
	verbs/host/tree.c verbs/host/tree.h
