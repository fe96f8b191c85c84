VERSION ?= $(shell git describe --tags --always --dirty --abbrev=12 2>/dev/null)
BIN     ?= bin
PREFIX  ?= /usr/local
ARCHES  ?= amd64 arm64
BENCH   ?= .

.PHONY: build install dist demo fleet-demo tools test lint supply-chain bench soak clean

build:
	CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags '-s -w -X sermo/events.version=$(VERSION)' -o $(BIN)/ ./cmd/...

# It builds only if it has to, since sudo's PATH seldom has go.
install: $(if $(shell command -v go),build)
	.ci/stage $(BIN) '$(DESTDIR)$(PREFIX)' '$(PREFIX)'

dist: build
	.ci/dist '$(VERSION)' $(ARCHES)

demo: build
	testdata/demo.sh $(BIN)

fleet-demo: build
	testdata/fleet-demo.sh $(BIN)

# The tests drive real servers and init systems, so they need root, and this
# installs those from Debian's packages.
tools:
	testdata/tools/install.sh

# Naming only the packages that have tests spares building the rest for the race detector.
# The tags are those of the daemon that the tests build, so that they share compiled
# packages. Vetting is left to lint.
test: tools
	go test -trimpath -race -tags=osusergo,netgo -vet=off -timeout 14m -parallel 4 $$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...)

# With the flags of the build, so that its compiled packages serve again.
lint: export CGO_ENABLED = 0
lint: export GOFLAGS += -trimpath
lint:
	go vet ./... ./testdata/fixture
	go -C testdata/collector vet .
	golangci-lint run ./... ./testdata/fixture
	cd testdata/collector && golangci-lint run

supply-chain:
	go mod verify
	go mod tidy -diff
	.ci/licences --ids >/dev/null
	@if curl --silent --fail --max-time 10 --output /dev/null https://vuln.go.dev/index/db.json; then \
		go run golang.org/x/vuln/cmd/govulncheck@v1.11.0 ./...; \
	else echo 'govulncheck was not run: its database cannot be reached'; test -z '$(RELEASE)'; fi

# BENCH picks benchmarks by name, as in make bench BENCH=Restart.
bench: tools
	go test -trimpath -run '^$$' -bench '$(BENCH)' -benchtime 1x -p 1 -timeout 2h ./cmd/internal/bench ./executor/capability

soak: tools
	go test -trimpath -v -run 'TestCrash|TestSoak' -timeout 2h ./cmd/internal/e2e -crash-rounds 1000 -soak 20m

clean:
	rm -rf bin dist
