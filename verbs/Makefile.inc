libnic_a_SOURCES += \
	verbs/device.h \
	verbs/doorbell.c verbs/doorbell.h \
	verbs/driver.h \
	verbs/file.c verbs/file.h \
	verbs/kernel.c verbs/kernel.h \
	verbs/process.c verbs/process.h
