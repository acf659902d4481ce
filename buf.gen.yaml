# `buf generate` writes the clients that the examples use. docs/reference/clients.md names the plugins.
# Python's stubs come from `make stubs`.
version: v2
clean: true
plugins:
  - local: examples/typescript/node_modules/.bin/protoc-gen-ts_proto
    out: examples/typescript/gen
    opt: [outputServices=grpc-js, esModuleInterop=true]

  - local: protoc-gen-go
    out: examples/go/gen
    opt: paths=source_relative
  - local: protoc-gen-go-grpc
    out: examples/go/gen
    opt: paths=source_relative

  - protoc_builtin: cpp
    out: examples/cpp/gen
  - local: grpc_cpp_plugin
    out: examples/cpp/gen
