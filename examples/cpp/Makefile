SOURCES := main.cc gen/trackscore/v1/scoring.grpc.pb.cc $(filter-out %.grpc.pb.cc,$(wildcard gen/trackscore/v1/*.pb.cc))
OBJECTS := $(SOURCES:%.cc=build/%.o)

build/example: $(OBJECTS)
	$(CXX) -pthread -o $@ $^ $(shell pkg-config --libs grpc++ protobuf)

build/%.o: %.cc $(wildcard gen/trackscore/v1/*.h)
	mkdir -p $(@D)
	$(CXX) -std=c++17 -Igen $(CXXFLAGS) $(shell pkg-config --cflags grpc++ protobuf) -c -o $@ $<
