VERSION ?= $(shell git describe --tags --always --dirty --abbrev=12 2>/dev/null)
GO      ?= go
BUILD   := -trimpath -ldflags '-s -w -X sermo/events.version=$(VERSION)'

.PHONY: build demo tools test lint bench soak clean

build:
	CGO_ENABLED=0 $(GO) build $(BUILD) -o bin/ ./cmd/...

demo: build
	testdata/demo.sh bin

# The tests drive real servers and init systems, so they need root, and this
# installs those from Debian's packages.
tools:
	testdata/tools/install.sh

test: tools
	$(GO) test -trimpath -race -timeout 14m -parallel 6 ./...

lint:
	$(GO) vet -trimpath ./... ./testdata/fixture
	golangci-lint run ./... ./testdata/fixture

# BENCH picks benchmarks by name, as in make bench BENCH=Restart.
BENCH ?= .
bench: tools
	$(GO) test -trimpath -run '^$$' -bench '$(BENCH)' -benchtime 1x -p 1 -timeout 1h ./cmd/internal/bench

soak: tools
	$(GO) test -trimpath -run 'TestCrash' -timeout 2h ./cmd/internal/e2e -crash-rounds 1000

clean:
	rm -rf bin
