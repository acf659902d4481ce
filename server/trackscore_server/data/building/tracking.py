"""From one video to its finished examples."""

from collections.abc import Callable, Iterator, Sequence

from trackscore import InvalidRowError
from trackscore_server.data.building.movies import extract_frames
from trackscore_server.data.building.prompts import tracking_prompt
from trackscore_server.data.building.sampler import Json, Sample, Sampling, sample_video
from trackscore_server.data.building.video import Video
from trackscore_server.data.building.writers import Example
from trackscore_server.data.chats import Picture
from trackscore_server.data.judging import Judge, is_full
from trackscore_server.data.policies import perfect_answer, perfect_places
from trackscore_server.data.tracking_rows import TrackingRow


def tracking_examples(
    video: Video,
    *,
    dataset: str,
    tasks: Sequence[str],
    sampling: Sampling,
    judge: Judge,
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
        if fault := _fault(row, judge):
            leave_out(f"rows {fault}")
            continue
        chat = tracking_prompt(sample, [Picture(str(video.pictures[index])) for index in sample.clip])
        yield Example(row, chat, sample.task, f"{dataset}/{sample.task}", video.footage or video.name)


def _row(video: Video, sample: Sample, dataset: str, number: int) -> Json:
    metadata = {
        "dataset": dataset,
        "video_id": video.name,
        "frame_numbers": [video.frames[index] for index in sample.clip],
        "object_ids": [track.name for track in sample.tracks],
        "original_video_size": {"width": video.width, "height": video.height},
    }
    return {
        "agent_ref": {"type": "responses_api_agents", "name": f"sav_{sample.task}_tracks_agent"},
        "verifier": "sav_tracks",
        "task": sample.task,
        "coordinate_space": "grid1000",
        "source_id": f"{video.name}:{sample.task}:{number}",
        "metadata": metadata if sample.query is None else {**metadata, "query": sample.query},
        "objects": sample.objects,
    }


def _fault(fields: Json, judge: Judge) -> str | None:
    """The scorer has the last word on whether a row is valid and solvable."""
    try:
        group = judge.read(fields)
    except InvalidRowError as error:
        return f"that a server would refuse ({error})"
    row = TrackingRow(fields, group.tracks, judge.settings)
    [reward] = judge.rewards(group, [perfect_answer(row, perfect_places(row))], rule="idf1")
    return None if is_full(reward) else "that are not solvable"
