// Streams three groups to a trackscore server, and prints their rewards. docs/reference/clients.md runs it.
import { credentials } from "@grpc/grpc-js";
import { Group, ScoreStreamResponse, ScoringServiceClient } from "./gen/trackscore/v1/scoring";
import { Task } from "./gen/trackscore/v1/tracks";

const answer = (bbox: number[]) => `<answer>${JSON.stringify({ tracks: [{ box: 1, frame: 1, bbox }] })}</answer>`;
const pointAt = (x: number) => ({ tracks: { tracks: [{ id: 1, frames: [{ frame: 1, point: { x, y: 500 } }] }] } });
// Runs go down the columns, and start with background: this is the left half of the picture.
const leftHalf = { height: 10, width: 10, runs: [0, 50, 50] };

const groups = [
  // A policy's raw text, against a true box.
  Group.fromPartial({
    id: "text",
    tracks: {
      task: Task.TASK_BOX,
      objects: [{ id: 1, frames: [{ frame: 1, box: { x1: 0, y1: 0, x2: 400, y2: 400 } }] }],
    },
    predictions: [{ text: answer([0, 0, 400, 400]) }, { text: answer([0, 0, 100, 400]) }, { text: "I lost it." }],
  }),
  // An invalid row: its visible target has no box.
  Group.fromPartial({
    id: "broken",
    tracks: { task: Task.TASK_BOX, objects: [{ id: 1, frames: [{ frame: 1 }] }] },
    predictions: [{ text: answer([0, 0, 400, 400]) }],
  }),
  // A tracker's structured output, against a true mask.
  Group.fromPartial({
    id: "tracks",
    tracks: { task: Task.TASK_PT, objects: [{ id: 1, frames: [{ frame: 1, mask: leftHalf }] }] },
    predictions: [pointAt(250), pointAt(750)],
  }),
];

async function main() {
  const client = new ScoringServiceClient(process.argv[2] ?? "127.0.0.1:50051", credentials.createInsecure());
  const stream = client.scoreStream({ deadline: Date.now() + 60_000 });
  for (const group of groups) stream.write({ groups: [group] });
  stream.end();

  for await (const response of stream as AsyncIterable<ScoreStreamResponse>) {
    for (const result of response.results) {
      if (result.error) {
        // Leave the group out of training. It has no rewards, not rewards of 0.
        console.log(`${result.id}: not scored: ${result.error.message}`);
        continue;
      }
      for (const score of result.scores) {
        console.log(`${result.id}: reward ${score.reward!.toFixed(2)}, format ${score.formatOk ? "ok" : "bad"}`);
      }
    }
  }
  client.close();
}

main().catch((error: Error) => {
  console.error(`the call failed: ${error.message}`);
  process.exit(1);
});
