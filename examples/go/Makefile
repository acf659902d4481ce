# Builds against Debian's Go libraries, in GOPATH mode. The link makes this folder the package "trackscore".
build/example: main.go $(wildcard gen/trackscore/v1/*.go)
	mkdir -p build/src
	ln -sfn ../.. build/src/trackscore
	GO111MODULE=off GOPATH=$(CURDIR)/build:/usr/share/gocode go build -o $@ main.go
