SOURCES := main.cc gen/trackscore/v1/scoring.grpc.pb.cc $(addprefix gen/trackscore/v1/,scoring.pb.cc temporal.pb.cc text.pb.cc tracks.pb.cc)
OBJECTS := $(SOURCES:%.cc=build/%.o)

build/example: $(OBJECTS)
	$(CXX) -pthread -o $@ $^ $(shell pkg-config --libs grpc++ protobuf)

build/%.o: %.cc $(wildcard gen/trackscore/v1/*.h)
	mkdir -p $(@D)
	$(CXX) -std=c++17 -Igen $(CXXFLAGS) $(shell pkg-config --cflags grpc++ protobuf) -c -o $@ $<
