libnic_a_SOURCES += \
	hw/fault/match.c hw/fault/match.h \
	hw/fault/set.c hw/fault/set.h
