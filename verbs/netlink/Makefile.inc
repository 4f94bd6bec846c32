libnic_a_SOURCES += \
	verbs/netlink/message.c verbs/netlink/message.h \
	verbs/netlink/netlink.c verbs/netlink/netlink.h \
	verbs/netlink/nldev.c verbs/netlink/nldev.h \
	verbs/netlink/resources.c verbs/netlink/resources.h
