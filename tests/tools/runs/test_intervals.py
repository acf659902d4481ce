import numpy as np
import pytest
from scipy import stats

from trackscore import Score
from trackscore._rows import Encoder
from trackscore_server.metrics.overlaps import Detections, Overlaps
from trackscore_server.metrics.tallies import Tally
from trackscore_server.metrics.tracking import tracking_figures, tracking_sums
from trackscore_server.verifiers.tracks.benchmarks import BENCHMARKS
from trackscore_tools.files.records import Record
from trackscore_tools.runs.comparison import Side, compare
from trackscore_tools.runs.figures import Figures, Measured, sound_interval
from trackscore_tools.runs.intervals import VideoMean
from trackscore_tools.runs.rollouts import ScoredRecord
from trackscore_tools.runs.summary import Summary

TRIALS = 2000
TRUE_GAIN = 0.05


def interval(videos, numbers, within=(-1, 1)):
    mean = VideoMean()
    for video, number in zip(videos, numbers, strict=True):
        mean.add(video, number)
    return mean.interval(within=within)


def simulate(rng, videos):
    """Each row's video, and its reward under A and B. Videos have 1 to 8 rows, and gain as a whole."""
    video = np.repeat(np.arange(videos), rng.integers(1, 9, videos))
    a = rng.uniform(0.3, 0.6, videos)[video]
    gain = rng.uniform(-0.2, 0.2, videos)[video] + rng.uniform(-0.1, 0.1, len(video))
    return video, a, a + TRUE_GAIN + gain


def coverage(method, videos, trials=TRIALS):
    rng = np.random.default_rng(0)
    ends = np.array([method(*simulate(rng, videos)) for _ in range(trials)])
    return np.mean((ends[:, 0] <= TRUE_GAIN) & (ends[:, 1] >= TRUE_GAIN))


def by_video(video, a, b):
    return interval(video.tolist(), (b - a).tolist())


def by_row(video, a, b):
    return by_video(np.arange(len(video)), a, b)


def by_percentile_bootstrap(video, a, b):
    totals, counts = np.bincount(video, b - a), np.bincount(video)
    drawn = np.random.default_rng(len(video)).integers(len(counts), size=(1000, len(counts)))
    return np.quantile(totals[drawn].sum(1) / counts[drawn].sum(1), [0.025, 0.975])


def by_compare(video, a, b):
    sides = {}
    for name, rewards in (("a", a), ("b", b)):
        sides[name] = Side(name, Encoder())
        for line, (number, reward) in enumerate(zip(video.tolist(), rewards.tolist(), strict=True)):
            row = {"objects": [], "name": line, "metadata": {"video_id": number}}
            sides[name].add(ScoredRecord(Record(line, "", row), "tracks", [""], [Score(reward)]))
    return compare(**sides).overall.interval


@pytest.mark.parametrize("videos", [5, 10, 30, 100])
def test_the_interval_covers_the_true_gain_about_95_times_in_100(videos):
    assert 0.935 <= coverage(by_video, videos) <= 0.97


def test_compare_gives_that_interval():
    rng = np.random.default_rng(1)
    for videos in (2, 5, 30):
        rollouts = simulate(rng, videos)
        assert by_compare(*rollouts) == pytest.approx(by_video(*rollouts))


def test_resampling_rows_or_taking_percentiles_would_cover_too_seldom():
    assert coverage(by_row, 10) < 0.75
    assert coverage(by_percentile_bootstrap, 10) < 0.91


def test_it_covers_less_when_few_videos_differ_from_0():
    rng = np.random.default_rng(0)
    for videos, expected in ((10, 0.89), (30, 0.95)):
        ends = [interval(range(videos), (rng.random(videos) < 0.2).tolist()) for _ in range(TRIALS)]
        assert np.mean([low <= 0.2 <= high for low, high in ends]) == pytest.approx(expected, abs=0.02)


def test_with_one_number_a_video_it_is_students_interval():
    numbers = [0.1, 0.4, 0.2, 0.3, 0.35]
    assert interval(range(5), numbers) == pytest.approx(stats.ttest_1samp(numbers, 0).confidence_interval())


def test_it_stays_in_range_and_needs_two_videos():
    assert interval("ab", [0, 1], within=(0, 1)) == (0, 1)
    assert interval("aa", [0, 1]) is None


def test_a_summary_takes_scores_without_a_video_as_independent_and_leaves_errors_out():
    summary = Summary(Encoder())
    for line, score in enumerate([Score(0.4), Score(0.5), Score(0.6), Score(None, error="broken")]):
        summary.add(ScoredRecord(Record(line, "", {"verifier": "mcqa"}), "mcqa", scores=[score] * 2))
    assert summary.all.interval() == pytest.approx(interval("abc", [0.4, 0.5, 0.6]))


def tracked(rng):
    """One sequence's sums: from 100 to 800 boxes, and a tracker whose skill differs by sequence."""
    frames, skill = rng.integers(25, 200), rng.beta(5, 3)
    true = Detections(np.arange(frames).repeat(4), np.tile(np.arange(4), frames))
    found = (rng.random(4 * frames) < skill).nonzero()[0]
    switched = true.frames[found] > frames * rng.uniform(skill, 1)
    predicted = Detections(true.frames[found], true.ids[found] + 4 * switched)
    return tracking_sums(
        Overlaps(true, predicted, found, np.arange(len(found)), rng.uniform(skill * 0.8, 1, len(found)))
    )


@pytest.mark.parametrize("videos", [4, 5, 20])
def test_a_pooled_figures_interval_covers_its_true_value(videos):
    rng, benchmark = np.random.default_rng(0), BENCHMARKS["mot"].benchmark
    world = np.array([tracked(rng) for _ in range(200)])
    truth, covered = tracking_figures(world.sum(axis=0)), []
    for _ in range(400):
        figures = Figures()
        for video, sums in enumerate(rng.choice(world, videos)):
            figures.add(Measured(benchmark=benchmark, tallies=[Tally(sums)]), video)
        intervals = {name: sound_interval(estimate) for name, estimate in figures.estimates().items()}
        covered.append([ends[0] <= truth[name] <= ends[1] for name, ends in intervals.items() if ends])
    assert [0.92 < share < 0.995 for share in np.mean(covered, axis=0)] == [True] * 5 * (videos >= 5)
