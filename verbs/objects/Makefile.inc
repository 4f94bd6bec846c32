libnic_a_SOURCES += \
	verbs/objects/ah.c \
	verbs/objects/cq.c \
	verbs/objects/domain.c \
	verbs/objects/event_file.c verbs/objects/event_file.h \
	verbs/objects/events.c verbs/objects/events.h \
	verbs/objects/multicast.c \
	verbs/objects/objects.c verbs/objects/objects.h \
	verbs/objects/qp.c \
	verbs/objects/qp_modify.c \
	verbs/objects/srq.c
