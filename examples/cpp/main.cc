// Streams three groups to a trackscore server, and prints their rewards. docs/reference/clients.md runs it.
#include <grpcpp/grpcpp.h>

#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#include "trackscore/v1/scoring.grpc.pb.h"

namespace pb = trackscore::v1;

// Makes the track object 1, seen in frame 1 only.
pb::TrackFrame* OneFrame(pb::Track* track) {
  track->set_id(1);
  pb::TrackFrame* frame = track->add_frames();
  frame->set_frame(1);
  return frame;
}

// Gives the row's only target.
pb::TrackFrame* StartGroup(pb::Group& group, const std::string& id, pb::Task task) {
  group.set_id(id);
  group.mutable_tracks()->set_task(task);
  return OneFrame(group.mutable_tracks()->add_objects());
}

std::string Answer(const std::string& bbox) {
  return R"(<answer>{"tracks": [{"box": 1, "frame": 1, "bbox": )" + bbox + "}]}</answer>";
}

std::vector<pb::Group> MakeGroups() {
  // A policy's raw text, against a true box.
  pb::Group text;
  pb::Box* box = StartGroup(text, "text", pb::TASK_BOX)->mutable_box();
  box->set_x2(400);
  box->set_y2(400);
  text.add_predictions()->set_text(Answer("[0, 0, 400, 400]"));
  text.add_predictions()->set_text(Answer("[0, 0, 100, 400]"));
  text.add_predictions()->set_text("I lost it.");

  // An invalid row: its visible target has no box.
  pb::Group broken;
  StartGroup(broken, "broken", pb::TASK_BOX);
  broken.add_predictions()->set_text(Answer("[0, 0, 400, 400]"));

  // A tracker's structured output, against a true mask.
  pb::Group tracks;
  pb::Mask* mask = StartGroup(tracks, "tracks", pb::TASK_PT)->mutable_mask();
  mask->set_height(10);
  mask->set_width(10);
  // Runs go down the columns, and start with background: this is the left half of the picture.
  for (int run : {0, 50, 50}) mask->add_runs(run);
  for (double x : {250, 750}) {
    pb::Point* point = OneFrame(tracks.add_predictions()->mutable_tracks()->add_tracks())->mutable_point();
    point->set_x(x);
    point->set_y(500);
  }
  return {text, broken, tracks};
}

void Report(const pb::GroupResult& result) {
  if (result.has_error()) {
    // Leave the group out of training. reward() would give 0 for rewards that are absent.
    std::printf("%s: not scored: %s\n", result.id().c_str(), result.error().message().c_str());
    return;
  }
  for (const pb::Score& score : result.scores()) {
    std::printf("%s: reward %.2f, format %s\n", result.id().c_str(), score.reward(),
                score.format_ok() ? "ok" : "bad");
  }
}

int main(int argc, char** argv) {
  auto stub = pb::ScoringService::NewStub(
      grpc::CreateChannel(argc > 1 ? argv[1] : "127.0.0.1:50051", grpc::InsecureChannelCredentials()));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(1));
  auto stream = stub->ScoreStream(&context);

  // Send while receiving: the server stops reading when its results are not taken.
  std::thread sender([&stream] {
    for (const pb::Group& group : MakeGroups()) {
      pb::ScoreStreamRequest request;
      *request.add_groups() = group;
      if (!stream->Write(request)) return;  // Finish gives the cause.
    }
    stream->WritesDone();
  });
  for (pb::ScoreStreamResponse response; stream->Read(&response);) {
    for (const pb::GroupResult& result : response.results()) Report(result);
  }
  sender.join();

  grpc::Status status = stream->Finish();
  if (!status.ok()) std::fprintf(stderr, "the call failed: %s\n", status.error_message().c_str());
  return status.ok() ? 0 : 1;
}
