# make                 build/galmap and build/libgalmap.so
# make unit-tests      build/tests/*
# make SANITIZE=1      the same in build-sanitize/, under ASan and UBSan
# make test, make bench, make gpu-check, make reference, make dist, make install PREFIX=...
#
# CC, CXX, CFLAGS, CPPFLAGS, LDFLAGS and LDLIBS are honoured. MPI_PKG and HDF5_PKG name the pkg-config
# packages of MPI and parallel HDF5; set one empty when the compiler wrapper supplies it.
# ARROW names the directory of Apache Arrow, for Parquet: a conda environment or pyarrow's.
# NVCC names the CUDA compiler, or is empty for none; see kernels/cuda.mk and doc/gpu.md.

VERSION_FILE := src/python/galmap/_version.py
VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' $(VERSION_FILE))
SONAME := libgalmap.so.$(firstword $(subst ., ,$(VERSION)))
BUILD ?= $(if $(SANITIZE),build-sanitize,build)

find_package = $(firstword $(foreach p,$(1),$(shell pkg-config --exists $(p) && echo $(p))))
MPI_PKG ?= $(call find_package,ompi-c mpich)
HDF5_PKG ?= $(call find_package,hdf5-$(if $(filter mpich,$(MPI_PKG)),mpich,openmpi) hdf5)
PACKAGES := $(MPI_PKG) $(HDF5_PKG) yaml-0.1 cfitsio zlib libdeflate gsl

CFLAGS ?= -O3 -g1
SANITIZERS := $(if $(SANITIZE),-O1 -g1 -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
# Keeps wide vectors in registers, without which the sanitized tests take far longer.
SANITIZERS_avx2 := $(if $(SANITIZE),-O2 -fno-sanitize-address-use-after-scope)
SANITIZERS_avx512 := $(SANITIZERS_avx2)
INCLUDES := -Iinclude -Ikernels -Isrc -D_GNU_SOURCE $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags $(PACKAGES)))
# Fused multiply-adds are explicit, so that results do not depend on the optimiser.
LANGUAGE := -std=c23 -fopenmp -ffp-contract=off -fno-math-errno -fno-trapping-math
WARNINGS := -Wall -Wextra -Wshadow -Wmissing-prototypes -Wno-missing-field-initializers
# The program and the shared library are linked from the same objects.
SHARED_FLAGS := -fPIC -fvisibility=hidden
COMPILE = $(CC) $(INCLUDES) $(CPPFLAGS) $(LANGUAGE) $(WARNINGS) $(SHARED_FLAGS) $(CFLAGS) $(SANITIZERS) -MMD -MP
COMPILE_CXX = $(CXX) $(INCLUDES) $(CPPFLAGS) -std=c++23 -Wall $(SHARED_FLAGS) $(CFLAGS) $(SANITIZERS) -MMD -MP
LINK = $(CC) -fopenmp $(CFLAGS) $(SANITIZERS) $(LDFLAGS) -Wl,--as-needed
LIBS := $(shell pkg-config --silence-errors --libs $(PACKAGES)) $(LDLIBS) -lstdc++ -lm

ARROW ?= $(or $(firstword $(wildcard .venv/lib/python*/site-packages/pyarrow)),\
              $(shell pkg-config --silence-errors --variable=prefix parquet))
find_arrow_library = $(abspath $(firstword $(wildcard $(foreach directory,. lib lib64 lib/*-linux-gnu,\
                    $(ARROW)/$(directory)/lib$(1).so.*))))
ifneq ($(ARROW),)
ARROW_LIBS := $(call find_arrow_library,parquet) $(call find_arrow_library,arrow)
$(if $(word 2,$(ARROW_LIBS)),,$(error ARROW=$(ARROW) does not contain libparquet and libarrow))
INCLUDES += -DHAVE_PARQUET
# With assertions, std::string is instantiated here. Otherwise it needs GLIBCXX_3.4.31, and libgalmap.so
# does not load in a Python process that already has the libstdc++ of GCC 12.
ARROW_CXXFLAGS := -idirafter $(ARROW)/include -D_GLIBCXX_ASSERTIONS
$(BUILD)/src/io/%.cpp.o: COMPILE_CXX += $(ARROW_CXXFLAGS)
# `make install` copies Arrow to libexec/galmap if ARROW is inside the checkout, or if ARROW_IS_TEMPORARY
# is set, as for pip's build environment. A temporary directory must not be in the run path.
BUNDLE_ARROW := $(or $(ARROW_IS_TEMPORARY),$(filter $(CURDIR)/%,$(ARROW_LIBS)))
RUN_PATH := $$ORIGIN/../libexec/galmap:$$ORIGIN$(if $(ARROW_IS_TEMPORARY),,:$(dir $(firstword $(ARROW_LIBS))))
LIBS := $(ARROW_LIBS) -Wl,-rpath,'$(RUN_PATH)' $(LIBS)
endif

ISAS := baseline $(if $(findstring x86_64,$(shell $(CC) -dumpmachine)),avx2 avx512)
ISA_FLAGS_avx2 := -mavx2 -mfma -mbmi -mbmi2 -mpopcnt
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512cd \
                    -mprefer-vector-width=512

SOURCES := $(wildcard src/*/*.c src/*/*/*.c src/*/*.cpp) $(if $(ARROW),$(wildcard src/io/*/*.cpp))
KERNELS := $(wildcard kernels/*/*.c)
.DEFAULT_GOAL := all
include kernels/cuda.mk
CPU_OBJECTS := $(SOURCES:%=$(BUILD)/%.o) $(foreach isa,$(ISAS),$(KERNELS:%=$(BUILD)/%.$(isa).o))
OBJECTS := $(CPU_OBJECTS) $(GPU_OBJECTS)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))

.PHONY: all unit-tests fuzzers reference lint-flags test bench install install-native dist clean FORCE
.DELETE_ON_ERROR:

all: $(BUILD)/galmap $(BUILD)/libgalmap.so
unit-tests: $(UNIT_TESTS) $(EMULATOR_PROGRAMS)

$(BUILD)/galmap: $(BUILD)/src/main.c.o $(OBJECTS)
	$(LINK) $^ $(LIBS) -o $@

$(BUILD)/$(SONAME): $(OBJECTS) packaging/libgalmap.map
	$(LINK) -shared -Wl,-soname,$(SONAME),--version-script=packaging/libgalmap.map,--no-undefined \
	    $(OBJECTS) $(LIBS) -o $@

$(BUILD)/libgalmap.so: $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@

$(BUILD)/cuda-emulator/galmap: $(BUILD)/src/main.c.o
$(BUILD)/cuda-emulator/test_gpu: $(BUILD)/tests/unit/test_gpu.c.o
$(BUILD)/cuda-emulator/test_api: $(BUILD)/tests/unit/test_api.c.o
$(EMULATOR_PROGRAMS): $(CPU_OBJECTS) $(EMULATOR_OBJECTS)
	$(LINK) $^ $(LIBS) -lcmocka -o $@

# The GPU launchers are weak symbols, which an archive would not supply.
$(BUILD)/libgalmap.a: $(CPU_OBJECTS)
	rm -f $@ && $(AR) qcs $@ $^

$(UNIT_TESTS): $(BUILD)/tests/%: $(BUILD)/tests/unit/%.c.o $(GPU_OBJECTS) $(BUILD)/libgalmap.a
	$(LINK) $^ $(LIBS) -lcmocka -o $@

FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
$(FUZZERS): $(BUILD)/%: $(BUILD)/tests/fuzz/%.c.o $(GPU_OBJECTS) $(BUILD)/libgalmap.a
	$(LINK) -fsanitize=fuzzer $^ $(LIBS) -o $@
fuzzers: $(FUZZERS)

$(BUILD)/%.c.o: %.c $(BUILD)/options
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/%.cpp.o: %.cpp $(BUILD)/options
	@mkdir -p $(@D)
	$(COMPILE_CXX) -c $< -o $@

define kernel_rule
$(BUILD)/kernels/%.c.$(1).o: kernels/%.c $(BUILD)/options
	@mkdir -p $$(@D)
	$$(COMPILE) $(SANITIZERS_$(1)) -DKERNEL_ISA=$(1) $(ISA_FLAGS_$(1)) -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call kernel_rule,$(isa))))

# A stamp file is rewritten only if its text changes, which rebuilds its dependants.
update_stamp = @mkdir -p $(@D) && echo '$(1)' | cmp -s - $@ || echo '$(1)' > $@
$(BUILD)/options: FORCE
	@packaging/check-dependencies '$(CC)' '$(CXX)' '$(PACKAGES)' $(INCLUDES) $(CPPFLAGS) $(CFLAGS)
	$(call update_stamp,$(CC) $(CPPFLAGS) $(SHARED_FLAGS) $(CFLAGS) $(PACKAGES) $(ARROW_LIBS) \
	    $(NVCC) $(CUDA_TARGETS) $(NVCCFLAGS))

REVISION := $(or $(if $(wildcard .git),$(shell git describe --always --dirty)),$(file <REVISION),unknown)
$(BUILD)/revision: FORCE
	$(call update_stamp,$(REVISION))
$(BUILD)/src/core/version.c.o: $(BUILD)/revision $(VERSION_FILE)
STAMPS := -DVERSION='"$(VERSION)"' -DREVISION='"$(REVISION)"' -DBUILD_FLAGS='"$(CFLAGS)"'
$(BUILD)/src/core/version.c.o: COMPILE += $(STAMPS)

test bench:
	scripts/bootstrap $@

PREFIX ?= /usr/local
DESTINATION = $(DESTDIR)$(PREFIX)
DATA_DIRECTORY = $(DESTINATION)/share/galmap
# What the program and the Python package load is outside lib/, which `pip install --target` discards.
PRIVATE_DIRECTORY = $(DESTINATION)/libexec/galmap

# scripts/plot finds the package at the same relative path as in the checkout.
install: install-native
	cp --parents scripts/plot $(shell find src/python -type f -not -name '*.pyc') $(DATA_DIRECTORY)
	ln -sf ../share/galmap/scripts/plot $(DESTINATION)/bin/galmap-plot

# Everything except the Python package and galmap-plot, which pip installs itself.
install-native: all
	install -D -t $(DESTINATION)/bin $(BUILD)/galmap
	install scripts/demo $(DESTINATION)/bin/galmap-demo
	install -D -t $(DESTINATION)/lib $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $(DESTINATION)/lib/libgalmap.so
	$(if $(BUNDLE_ARROW),install -D -m 644 -t $(PRIVATE_DIRECTORY) $(ARROW_LIBS) \
	    $(wildcard $(ARROW)-*.dist-info/licenses/*))
	install -D -m 644 -t $(DESTINATION)/include/galmap include/galmap/galmap.h
	install -D -m 644 -t $(DESTINATION)/share/man/man1 doc/galmap.1
	install -d $(DESTINATION)/lib/pkgconfig $(DATA_DIRECTORY) $(PRIVATE_DIRECTORY)
	ln -sf ../../lib/$(SONAME) $(PRIVATE_DIRECTORY)/libgalmap.so
	sed 's/@VERSION@/$(VERSION)/' packaging/galmap.pc.in > $(DESTINATION)/lib/pkgconfig/galmap.pc
	cp -R README.md CHANGELOG.md LICENSE CITATION.cff doc run slurm $(DATA_DIRECTORY)

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=galmap-$(VERSION)/ -o $(BUILD)/galmap-$(VERSION).tar.gz \
	    --add-virtual-file=galmap-$(VERSION)/REVISION:$$(git describe --always) HEAD

reference: $(BUILD)/galmap
	$< --reference > doc/reference.md

lint-flags:
	@printf '%s\n' $(INCLUDES) $(ARROW_CXXFLAGS) $(LANGUAGE) $(WARNINGS) $(STAMPS) -Itests/cuda_emulator \
	    -DKERNEL_ISA=$(lastword $(ISAS)) $(ISA_FLAGS_$(lastword $(ISAS)))

clean:
	rm -rf build build-*

-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d $(BUILD)/*/*/*/*.d)
