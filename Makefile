export PATH := $(CURDIR)/.tools/bin:$(PATH)

MODULES := $(dir $(wildcard go.mod */go.mod))
LINT_VERSION := 2.12.2

.PHONY: test lint server

test: server
	@set -e; for module in $(MODULES); do (cd $$module && go test -race ./...); done

lint:
	@scripts/need golangci-lint - golangci-lint=$(LINT_VERSION) golangci-lint || { \
		echo "building golangci-lint into .tools/"; \
		GOBIN=$(CURDIR)/.tools/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION); }
	@set -e; for module in $(MODULES); do (cd $$module && go vet ./... && golangci-lint run ./...); done

server:
	@scripts/need "$${HEATSINK_REDIS_SERVER:-redis-server}" redis-server redis-server redis
