librnicemu_preload_la_SOURCES += \
	verbs/preload/mem/pin_filter.h \
	verbs/preload/mem/unmap.c
