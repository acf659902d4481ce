"""From one video to its finished examples."""

from collections.abc import Callable, Iterator, Sequence

from trackscore import InvalidRowError
from trackscore_server.build.annotations import Video
from trackscore_server.build.extraction import extract_frames
from trackscore_server.build.prompts import tracking_prompt
from trackscore_server.build.sampler import Json, Sample, Sampling, sample_video
from trackscore_server.build.writers import Example
from trackscore_server.files.chats import Picture
from trackscore_server.rows.policies import perfect_answer, perfect_places
from trackscore_server.rows.tracking import TrackingRow
from trackscore_server.scoring.in_process import InProcessScorer, is_full
from trackscore_server.verifiers.tracks.tasks import Task


def tracking_examples(
    video: Video,
    *,
    dataset: str,
    tasks: Sequence[Task],
    sampling: Sampling,
    scorer: InProcessScorer,
    leave_out: Callable[[str], None],
) -> Iterator[Example]:
    """Raises `CorruptFile`, before the first example, if the video's movie is damaged."""
    samples = sample_video(video, tasks, sampling)
    if not samples:
        leave_out("videos with no usable clip (too short for the stride, or with nothing to track)")
    if video.movie:
        wanted = {video.frames[index]: video.pictures[index] for sample in samples for index in sample.clip}
        extract_frames(video.movie, wanted, (video.height, video.width))
    for number, sample in enumerate(samples):
        row = _row(video, sample, dataset, number)
        try:
            group = scorer.read(row)
        except InvalidRowError as error:
            leave_out(f"rows that a server would refuse ({error})")
            continue
        tracking = TrackingRow(row, group.tracks, scorer.settings)
        answer = perfect_answer(tracking, perfect_places(tracking))
        # The scorer has the last word on whether a row is solvable.
        if not is_full(scorer.rewards(group, [answer], rule="idf1")[0]):
            leave_out("rows that are not solvable")
            continue
        pictures = [Picture(str(video.pictures[index])) for index in sample.clip]
        chat, task = tracking_prompt(tracking, sample.query, pictures), sample.task.name
        yield Example(row, chat, task, f"{dataset}/{task}", video.footage or video.name, answer)


def _row(video: Video, sample: Sample, dataset: str, number: int) -> Json:
    metadata = {
        "dataset": dataset,
        "video_id": video.name,
        "frame_numbers": [video.frames[index] for index in sample.clip],
        "object_ids": [track.name for track in sample.tracks],
        "original_video_size": {"width": video.width, "height": video.height},
    }
    return {
        "agent_ref": {"type": "responses_api_agents", "name": f"sav_{sample.task.name}_tracks_agent"},
        "verifier": "sav_tracks",
        "task": sample.task.name,
        "coordinate_space": "grid1000",
        "source_id": f"{video.name}:{sample.task.name}:{number}",
        "metadata": metadata if sample.query is None else {**metadata, "query": sample.query},
        "objects": sample.objects,
    }
