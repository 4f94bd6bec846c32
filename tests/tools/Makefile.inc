EXTRA_DIST += tests/tools/fuzz_spec.c
