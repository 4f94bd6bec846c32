libnic_a_SOURCES += \
	verbs/cm/address.c verbs/cm/address.h \
	verbs/cm/cm.c verbs/cm/cm.h \
	verbs/cm/connection.c verbs/cm/connection.h \
	verbs/cm/describe.c verbs/cm/describe.h \
	verbs/cm/device.c \
	verbs/cm/early.c verbs/cm/early.h \
	verbs/cm/id.c verbs/cm/id.h \
	verbs/cm/inspect.c \
	verbs/cm/inspect.h \
	verbs/cm/mad.c verbs/cm/mad.h \
	verbs/cm/multicast.c verbs/cm/multicast.h \
	verbs/cm/qp1.h \
	verbs/cm/qp_attr.c \
	verbs/cm/receive.c \
	verbs/cm/ucma.c
