// Streams three groups to a trackscore server, and prints their rewards. docs/reference/clients.md runs it.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"google.golang.org/grpc"

	pb "trackscore/gen/trackscore/v1"
)

// oneFrame is object 1, seen in frame 1 only.
func oneFrame(frame *pb.TrackFrame) []*pb.Track {
	frame.Frame = 1
	return []*pb.Track{{Id: 1, Frames: []*pb.TrackFrame{frame}}}
}

func group(id string, task pb.Task, target *pb.TrackFrame, predictions ...*pb.Prediction) *pb.Group {
	row := &pb.TracksRow{Task: task, Objects: oneFrame(target)}
	return &pb.Group{Id: id, Row: &pb.Group_Tracks{Tracks: row}, Predictions: predictions}
}

func text(completion string) *pb.Prediction {
	return &pb.Prediction{Kind: &pb.Prediction_Text{Text: completion}}
}

func answer(bbox string) *pb.Prediction {
	return text(`<answer>{"tracks": [{"box": 1, "frame": 1, "bbox": ` + bbox + `}]}</answer>`)
}

func pointAt(x float64) *pb.Prediction {
	tracks := oneFrame(&pb.TrackFrame{Point: &pb.Point{X: x, Y: 500}})
	return &pb.Prediction{Kind: &pb.Prediction_Tracks{Tracks: &pb.TrackSet{Tracks: tracks}}}
}

// Runs go down the columns, and start with background.
var leftHalf = &pb.Mask{Height: 10, Width: 10, Runs: []int64{0, 50, 50}}

var groups = []*pb.Group{
	// A policy's raw text, against a true box.
	group("text", pb.Task_TASK_BOX, &pb.TrackFrame{Box: &pb.Box{X2: 400, Y2: 400}},
		answer("[0, 0, 400, 400]"), answer("[0, 0, 100, 400]"), text("I lost it.")),
	// An invalid row: its visible target has no box.
	group("broken", pb.Task_TASK_BOX, &pb.TrackFrame{}, answer("[0, 0, 400, 400]")),
	// A tracker's structured output, against a true mask.
	group("tracks", pb.Task_TASK_PT, &pb.TrackFrame{Mask: leftHalf}, pointAt(250), pointAt(750)),
}

func report(result *pb.GroupResult) {
	if result.Error != nil {
		// Leave the group out of training. GetReward would give 0 for rewards that are absent.
		fmt.Printf("%s: not scored: %s\n", result.Id, result.Error.Message)
		return
	}
	for _, score := range result.Scores {
		format := "bad"
		if score.FormatOk {
			format = "ok"
		}
		fmt.Printf("%s: reward %.2f, format %s\n", result.Id, *score.Reward, format)
	}
}

func run(target string) error {
	connection, err := grpc.Dial(target, grpc.WithInsecure())
	if err != nil {
		return err
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	stream, err := pb.NewScoringServiceClient(connection).ScoreStream(ctx)
	if err != nil {
		return err
	}

	// Send while receiving: the server stops reading when its results are not taken.
	go func() {
		for _, group := range groups {
			if stream.Send(&pb.ScoreStreamRequest{Groups: []*pb.Group{group}}) != nil {
				return // Recv gives the cause.
			}
		}
		stream.CloseSend()
	}()
	for {
		response, err := stream.Recv()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		for _, result := range response.Results {
			report(result)
		}
	}
}

func main() {
	target := "127.0.0.1:50051"
	if len(os.Args) > 1 {
		target = os.Args[1]
	}
	if err := run(target); err != nil {
		fmt.Fprintln(os.Stderr, "the call failed:", err)
		os.Exit(1)
	}
}
