"""SAM 2 through transformers, prompted in the form that `trackscore score --details` gives."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from transformers import Sam2VideoInferenceSession, Sam2VideoModel

Bitmap = NDArray[np.bool_]
Json = dict[str, Any]

MODEL = "facebook/sam2.1-hiera-tiny"
_SIDE = 1024
# ImageNet's, which SAM 2 was trained with. Its own processor would need torchvision.
_MEAN, _DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
_NEGATIVE, _POSITIVE, _TOP_LEFT, _BOTTOM_RIGHT = range(4)


def load(name: str = MODEL) -> Any:
    return Sam2VideoModel.from_pretrained(name).to("cuda" if torch.cuda.is_available() else "cpu").eval()


class Clip:
    """Some frames, each of which is encoded once however many prompts follow. `size` is the masks' own."""

    def __init__(self, model: Any, pictures: Sequence[Path | str], size: tuple[int, int]) -> None:
        self._model, self._size, self._count = model, size, len(pictures)
        self._session = Sam2VideoInferenceSession(
            video=torch.stack([_pixels(picture) for picture in pictures]),
            inference_device=model.device,
            dtype=torch.float32,
            max_vision_features_cache_size=len(pictures),
        )

    def segment(self, prompt: Json, at: int, *, propagate: bool = True) -> dict[int, Bitmap]:
        """The masks by picture: for the one that is prompted, and then both ways through the clip."""
        session, (left, top, right, bottom) = self._session, prompt["bbox"]
        marks = [([left, top], _TOP_LEFT), ([right, bottom], _BOTTOM_RIGHT)]
        marks += [(point, _POSITIVE) for point in prompt["positive_points"]]
        marks += [(point, _NEGATIVE) for point in prompt["negative_points"]]
        points, labels = zip(*marks, strict=True)
        inputs = {
            "point_coords": torch.tensor([[points]], dtype=torch.float32) * _SIDE / 1000,
            "point_labels": torch.tensor([[labels]], dtype=torch.int32),
        }
        session.reset_tracking_data()
        session.add_point_inputs(session.obj_id_to_idx(1), at, inputs)
        session.obj_with_new_inputs = [1]

        others = [*range(at + 1, self._count), *range(at - 1, -1, -1)] if propagate else []
        masks = {}
        for index in (at, *others):
            with torch.inference_mode():
                output = self._model(
                    session, frame_idx=index, reverse=index < at, run_mem_encoder=bool(others)
                )
            logits = torch.nn.functional.interpolate(output.pred_masks, self._size, mode="bilinear")
            masks[index] = (logits[0, 0] > 0).cpu().numpy()
        return masks


def _pixels(picture: Path | str) -> Any:
    with Image.open(picture) as image:
        resized = np.array(image.convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
    return ((torch.from_numpy(resized) / 255 - _MEAN) / _DEVIATION).permute(2, 0, 1)


def as_rle(bitmap: Bitmap) -> Json:
    """COCO's uncompressed form: the lengths of the runs down the columns, background first."""
    changes = np.flatnonzero(np.diff(bitmap.T.ravel(), prepend=False))
    return {"size": list(bitmap.shape), "counts": np.diff([0, *changes, bitmap.size]).tolist()}
