VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
FUZZTIME ?= 30s
SOAK ?= 30m
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-X main.version=$(VERSION)'

# Programs that only the checks need live here, and come before those on PATH.
TOOLS := $(CURDIR)/.tools
export PATH := $(TOOLS)/conda/bin:$(TOOLS)/bin:$(PATH):/usr/sbin
LINT_VERSION := v2.15.0
LINT := $(TOOLS)/bin/golangci-lint-$(LINT_VERSION)
RATELIMIT_VERSION := v1.4.1-0.20260122083618-3fb702589d36
EXPORTER_VERSION := v1.99.0

.PHONY: build run cluster test race lint fuzz tools interop soak bench pgo dist clean

build: # bin/rlserver
	$(BUILD) -o bin/rlserver ./cmd/rlserver

run: build # make run ARGS='--port 6380'
	exec bin/rlserver $(ARGS)

cluster: build # three nodes on loopback, for clients on ports 6381 to 6383, until Ctrl-C
	deploy/local-cluster.sh bin/rlserver bin/cluster $(ARGS)

test: # needs only Go. With PGO, every dependency would be compiled a second time
	go test -pgo=off ./...

race: # also needs a C compiler on Linux
	go test -pgo=off -race -timeout 30m ./...

lint: $(LINT)
	go build -pgo=off ./...
	go vet -pgo=off ./...
	GOOS=darwin GOARCH=arm64 go vet -pgo=off ./...
	GOOS=windows go vet ./engine/...
	$(LINT) run
	cd interop && go vet ./... && $(LINT) run

$(LINT):
	GOBIN=$(TOOLS)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv $(TOOLS)/bin/golangci-lint $@

fuzz: # each target for FUZZTIME
	@set -e; for dir in $$(go list -f '{{.Dir}}' ./...); do \
		for target in $$(go test -list '^Fuzz' $$dir | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x $$dir; \
		done; \
	done

tools: $(TOOLS)/conda/.installed interop/node/node_modules/.package-lock.json $(TOOLS)/bin/envoy-ratelimit $(TOOLS)/bin/redis_exporter # needs micromamba and npm

$(TOOLS)/bin/envoy-ratelimit:
	GOBIN=$(TOOLS)/bin go install github.com/envoyproxy/ratelimit/src/service_cmd@$(RATELIMIT_VERSION)
	mv $(TOOLS)/bin/service_cmd $@

$(TOOLS)/bin/redis_exporter:
	GOBIN=$(TOOLS)/bin go install github.com/oliver006/redis_exporter@$(EXPORTER_VERSION)

$(TOOLS)/conda/.installed: interop/environment.yml
	micromamba create --yes --quiet --prefix $(TOOLS)/conda --file $<
	touch $@

interop/node/node_modules/.package-lock.json: interop/node/package-lock.json
	cd interop/node && npm ci --no-audit --no-fund

interop: build tools # real clients and a real Redis; needs Chromium or Chrome, nginx, HAProxy and promtool
	cd interop && go test -count=1 -timeout 30m ./...

soak: build # make soak SOAK=2m
	cd interop && go test -count=1 -v -timeout 0 -run Soak . -soak $(SOAK)

bench: build $(TOOLS)/bin/envoy-ratelimit # make bench ARGS='--only ^memory/' REDIS_SERVER=path
	go build -o bin/bench ./bench
	bin/bench $(ARGS)

pgo: # renews the profile that the compiler optimises by
	go test -trimpath -run '^$$' -bench Batch -benchtime 2s -cpuprofile cmd/rlserver/default.pgo -o /dev/null ./server

dist: # an archive for each of PLATFORMS, and their checksums
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=rlserver_$(VERSION)_$$platform; \
		GOOS=$${platform%_*} GOARCH=$${platform#*_} $(BUILD) -o dist/$$name/rlserver ./cmd/rlserver; \
		cp -R LICENSE README.md CHANGELOG.md docs deploy examples dist/$$name; \
		tar -czf dist/$$name.tar.gz -C dist $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz > SHA256SUMS

clean:
	rm -rf bin dist
