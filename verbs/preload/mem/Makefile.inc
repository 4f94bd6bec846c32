librnicemu_preload_la_SOURCES += \
	verbs/preload/mem/patchers.c \
	verbs/preload/mem/pin_filter.h \
	verbs/preload/mem/unmap.c
