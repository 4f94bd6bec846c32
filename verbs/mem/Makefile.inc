libnic_a_SOURCES += \
	verbs/mem/backing.c verbs/mem/backing.h \
	verbs/mem/config.h \
	verbs/mem/mem.h \
	verbs/mem/mr.c \
	verbs/mem/on_demand.c \
	verbs/mem/pgsz.c verbs/mem/pgsz.h \
	verbs/mem/phys.h \
	verbs/mem/reclaim.c verbs/mem/reclaim.h \
	verbs/mem/record.c verbs/mem/record.h \
	verbs/mem/region.c verbs/mem/region.h \
	verbs/mem/umem.c verbs/mem/umem.h \
	verbs/mem/window.c
