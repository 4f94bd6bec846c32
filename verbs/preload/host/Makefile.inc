librnicemu_preload_la_SOURCES += \
	verbs/preload/host/listing.c \
	verbs/preload/host/net.c \
	verbs/preload/host/netlink.c verbs/preload/host/netlink_socket.h \
	verbs/preload/host/path.c verbs/preload/host/path.h \
	verbs/preload/host/path_lookup.c \
	verbs/preload/host/path_open.c \
	verbs/preload/host/path_tree.h \
	verbs/preload/host/stat.c \
	verbs/preload/host/walk.c
