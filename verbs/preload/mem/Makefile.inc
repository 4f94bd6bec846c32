librnicemu_preload_la_SOURCES += \
	verbs/preload/mem/announce.c verbs/preload/mem/announce.h \
	verbs/preload/mem/heap.c \
	verbs/preload/mem/holes.c \
	verbs/preload/mem/maps.c verbs/preload/mem/maps.h \
	verbs/preload/mem/monitors.c \
	verbs/preload/mem/pin_filter.h \
	verbs/preload/mem/protect.c \
	verbs/preload/mem/rings.c verbs/preload/mem/rings.h \
	verbs/preload/mem/unmap.c
