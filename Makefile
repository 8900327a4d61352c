# Each target sets up what it needs. docs/internals/lab.md describes the lab.
KUBERNETES := 1.32.3 1.33.4 1.34.3
CARGO := cargo --locked
export PATH := $(PATH):/usr/sbin:/sbin

.PHONY: build demo test lint soak bench dist

build:
	$(CARGO) build --release

demo:
	$(CARGO) build
	lab/demo target/debug/keelson

test:
	scripts/setup lab test
	lab/lab build $(KUBERNETES)
	$(CARGO) test --no-fail-fast

lint:
	scripts/setup lint
	cargo fmt --check
	$(CARGO) clippy --all-targets --test soak --test bench -- --deny warnings
	scripts/shell-files | xargs shellcheck --external-sources

# make soak ONLY=faults:: runs the scenarios whose names hold that text.
soak:
	scripts/setup lab test soak
	lab/lab build $(KUBERNETES)
	rm -f target/tmp/soak.md
	$(CARGO) test --test soak -- --test-threads 1 $(ONLY); status=$$?; cat target/tmp/soak.md; exit $$status

bench: build
	scripts/setup lab bench
	lab/lab build $(KUBERNETES)
	KEELSON=$(CURDIR)/target/release/keelson $(CARGO) test --test bench -- $(ONLY)

dist: build
	scripts/dist target/release/keelson
