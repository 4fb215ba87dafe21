export PATH := $(CURDIR)/.tools/bin:$(PATH)

MODULES := $(dir $(wildcard go.mod */go.mod))
LINT_VERSION := 2.12.2
SERVERS := redis-server=6.2.6 redis-server=7.0.12 redis-server=8.8.0 valkey-server=9.1.0

SOAK ?= 3m
FUZZ ?= 50000x
BENCH ?= .

.PHONY: demo test test-all lint soak fuzz bench server

# URL=redis://host:port runs it against your own server.
demo:
	@cd examples && go run ./flashsale -url "$$URL"

# Tests mostly wait for servers, so more run at once than there are cores.
test: server
	@scripts/need promtool prometheus - prometheus
	@scripts/need kvrocks - kvrocks - || { [ -z "$$CI" ] && echo "skipping the tests of JSON and Bloom reads"; }
	@scripts/need chromium chromium - - || { [ -z "$$CI" ] && echo "skipping the test of the live page in a browser"; }
	@set -e; for module in $(filter-out bench/,$(MODULES)); do (cd $$module && go test -race -parallel 6 $(TESTFLAGS) ./...); done

test-all:
	@set -e; for server in $(SERVERS); do \
		dir=$(CURDIR)/.tools/$$(echo $$server | tr = -); \
		[ -d $$dir ] || { echo "installing $$server from conda-forge into .tools/"; \
			micromamba create -q -y -p $$dir --override-channels -c conda-forge $$server; }; \
		echo "== $$server"; HEATSINK_REDIS_SERVER=$$dir/bin/$${server%=*} $(MAKE) -s test TESTFLAGS=-count=1; \
	done
	@echo "== tracking denied"; HEATSINK_DENY_TRACKING=1 go test -race -parallel 6 -count=1 ./hotkey ./hotkey/internal/soak

lint:
	@scripts/need golangci-lint - golangci-lint=$(LINT_VERSION) golangci-lint || { \
		echo "building golangci-lint into .tools/"; \
		GOBIN=$(CURDIR)/.tools/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION); }
	@set -e; for module in $(MODULES); do (cd $$module && go vet ./... && golangci-lint run ./...); done

soak: server
	go test -v -count=1 -timeout 0 ./hotkey/internal/soak -soak $(SOAK) -seed $${SEED:-$$(date +%s)}

fuzz: server
	@set -e; for package in $$(go list ./...); do for target in $$(go test -list '^Fuzz' $$package | grep ^Fuzz); do \
		echo "== $$package $$target"; go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZ) $$package; \
	done; done

# TRACES is a glob of gzipped access traces for the sketch, one key a line.
bench: server
	cd bench && go test -run '^$$' -bench '$(BENCH)' -timeout 0 . -traces '$(TRACES)'
	cd bench && go test -run '^$$' -bench '$(BENCH)' -timeout 0 ./bigkey
	cd bench && go test -run '^$$' -bench '$(BENCH)' -timeout 0 ./hotkeyscan

server:
	@scripts/need "$${HEATSINK_REDIS_SERVER:-redis-server}" redis-server redis-server redis
