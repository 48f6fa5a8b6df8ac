# Each target installs what it lacks, and asks before it uses sudo. HX_ASSUME_YES=1 answers for you.

PROFILE ?= release
# Whose image `make image` builds: pi, claude or codex.
AGENT := pi
# How many faults `make chaos` deals, and from which seed on.
FAULTS := 1000
SEED := 0
FUZZ_SEC := 600
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
ARCHIVE := hx-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-$(shell uname -m)-$(shell uname -s | tr A-Z a-z)
PODMAN := images/engines/with-podman.sh
CARGO_TEST := .ci/with-tools.sh cargo test --quiet --locked --workspace
NODE_TEST := .ci/with-tools.sh node --test --test-reporter dot
QUICK_SUITES := --lib --bins --test checkpoints --test cli
EVERYDAY_SUITES := $(QUICK_SUITES) --test engines
# Tests spend much of their time waiting for a container.
export RUST_TEST_THREADS ?= 4
export HX_TEST_BIN := $(TARGET)/debug/hx
export HX_TEST_PODMAN_FINDINGS := $(TARGET)/podman-findings.json
# Public transcripts belong to their authors, so they are kept outside this repository.
export HX_TEST_TRANSCRIPTS ?= $(abspath $(wildcard ../shared/transcripts))
WITH_TRANSCRIPTS := $(if $(HX_TEST_TRANSCRIPTS),--include-ignored)

# The path of a suite's program, for the engines inside which cargo cannot run.
suite = "$$($(CARGO_TEST) --test $(1) --no-run --message-format json | jq -r 'select(.target.name == "$(1)").executable // empty')"

.PHONY: demo test test-full test-k8s test-model bench chaos fuzz entrypoint dist wheel book image images build build-tests tools linters ready lint lint-workflows
.PHONY: test-quick test-podman test-contract test-simulations test-browser test-guides test-experiments
.PHONY: test-toolchains test-docker test-rootless test-chaos test-install

# The suites share an image and a binary, so only the steps that ask for it run side by side.
ifeq ($(MAKELEVEL),0)
.NOTPARALLEL:
endif

demo:
	@echo "==> This builds hx and its image, and installs Podman if it is missing. The first time takes about ten minutes."
	@$(PODMAN) true
	@$(MAKE) --no-print-directory --jobs 2 image build
	@$(PODMAN) $(TARGET)/debug/hx demo --backend podman
	@echo "To get hx on your PATH: cargo install --locked --path runner"

image:
	@$(PODMAN) images/build.sh $(AGENT)

images:
	@$(PODMAN) images/build.sh pi claude codex

build:
	@cargo build --quiet --locked --package hx

entrypoint:
	@$(PODMAN) images/build.sh --entrypoint dist/hx-entrypoint

# A machine with no Podman, such as a Mac, is given the result of `make entrypoint` as ENTRYPOINT.
dist wheel: $(if $(ENTRYPOINT),,entrypoint)
dist wheel: export HX_SHIPPED_ENTRYPOINT := $(abspath $(or $(ENTRYPOINT),dist/hx-entrypoint))

dist:
	cargo build --locked --package hx --profile $(PROFILE)
	rm -rf dist/$(ARCHIVE)
	mkdir -p dist/$(ARCHIVE)
	cp -R $(TARGET)/$(PROFILE:dev=debug)/hx README.md LICENSE docs examples dist/$(ARCHIVE)
	tar -czf dist/$(ARCHIVE).tar.gz -C dist $(ARCHIVE)

wheel:
	rm -f dist/*.whl
	.ci/with-python-tools.sh maturin build --locked --manifest-path runner/Cargo.toml --profile $(PROFILE) --out dist

book:
	.ci/book.sh

bench: images
	$(PODMAN) runner/benches/overhead/run.sh $(ROWS)

chaos: ready images
	HX_CHAOS_FAULTS=$(FAULTS) HX_CHAOS_SEED=$(SEED) $(PODMAN) runner/tests/chaos/run.sh $(call suite,chaos)

fuzz:
	runner/tests/fuzz/run.sh $(FUZZ_SEC)

test: ready test-quick test-podman

# The install test comes last, since it rebuilds hx.
test-full: test lint lint-workflows book test-simulations test-browser test-contract test-guides test-experiments
test-full: test-toolchains test-docker test-rootless test-k8s test-chaos test-install

tools:
	@.ci/install-tools.sh

build-tests:
	$(CARGO_TEST) --no-run $(EVERYDAY_SUITES)

ready:
	@$(PODMAN) true
	@$(MAKE) --no-print-directory --jobs 3 image build-tests tools

linters:
	@.ci/install-linters.sh

lint: linters
	.ci/with-tools.sh .ci/lint.sh

lint-workflows:
	.ci/lint-workflows.sh

test-quick: tools
	$(if $(HX_TEST_TRANSCRIPTS),,@echo "==> HX_TEST_TRANSCRIPTS is not set, so the tests on public transcripts are left out")
	$(CARGO_TEST) $(QUICK_SUITES) -- $(WITH_TRANSCRIPTS)
	$(NODE_TEST) skills/tests/*.test.mjs

test-simulations:
	$(CARGO_TEST) --test simulations

test-browser: linters build-tests
	@.ci/install-tools.sh chromium
	$(NODE_TEST) runner/tests/browser/*.test.mjs

test-podman: ready
	$(PODMAN) $(CARGO_TEST) --test engines

test-contract: ready images
	$(PODMAN) $(CARGO_TEST) --test contract

test-guides: ready images
	$(PODMAN) $(CARGO_TEST) --test guides

test-experiments: ready images
	$(PODMAN) $(CARGO_TEST) --test replay --test experiments --test runs -- $(WITH_TRANSCRIPTS)

test-toolchains: ready images
	$(PODMAN) $(CARGO_TEST) --test toolchains

test-docker: test-podman
	$(PODMAN) images/engines/with-docker.sh $(call suite,engines) --quiet

test-rootless: test-podman
	$(PODMAN) images/engines/with-rootless-podman.sh $(call suite,engines) --quiet

test-chaos: FAULTS := 16
test-chaos: chaos

test-install: ready
	program=$(call suite,install) && $(MAKE) dist wheel PROFILE=dev && \
	  $(PODMAN) runner/tests/install/run.sh dist/$(ARCHIVE).tar.gz dist/*.whl "$$program"

# A real model needs a quiet machine, so neither `test` nor CI runs this.
test-model: image build
	$(PODMAN) runner/tests/small-model/run.sh

test-k8s: test-podman
	$(PODMAN) images/engines/with-k8s.sh sh -ec '"$$0" --quiet --skip local:: --skip pull::; "$$1" --quiet --test-threads 1' \
	  $(call suite,engines) $(call suite,kubernetes)
