libnic_a_SOURCES += \
	emu/mem/alias.c emu/mem/alias.h \
	emu/mem/dma.c emu/mem/dma.h \
	emu/mem/dma_failure.c emu/mem/dma_failure.h \
	emu/mem/hostmem.c emu/mem/hostmem.h \
	emu/mem/layout.c emu/mem/layout.h \
	emu/mem/mappings.c emu/mem/mappings.h \
	emu/mem/page_faults.c emu/mem/page_faults.h \
	emu/mem/page_table.c emu/mem/page_table.h \
	emu/mem/pages.c emu/mem/pages.h \
	emu/mem/realign.c emu/mem/realign.h \
	emu/mem/stale.c emu/mem/stale.h \
	emu/mem/watch.c emu/mem/watch.h
