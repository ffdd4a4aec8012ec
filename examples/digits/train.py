"""Trains the digit classifier in this folder, and writes its data and picture.

    pip install torch onnx scikit-learn pillow
    python examples/digits/train.py

The digits are scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, CC BY 4.0).
"""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

HERE = Path(__file__).parent
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
EPOCHS = 30
BATCH = 32
HELD_OUT = 540
CALIBRATION = 200


class Classifier(nn.Module):
    """Takes 8x8 grey pictures, where 0 is ink and 1 is paper."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16)
        self.conv2, self.norm2 = nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32)
        self.conv3, self.norm3 = nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64)
        self.head = nn.Linear(64, len(NAMES))

    def logits(self, image: torch.Tensor) -> torch.Tensor:
        x = self.norm1(self.conv1(image)).relu()
        x = nn.functional.max_pool2d(self.norm2(self.conv2(x)).relu(), 2)
        x = self.norm3(self.conv3(x)).relu()
        return self.head(x.mean((2, 3)))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.logits(image).softmax(1)


def blur(images: torch.Tensor) -> torch.Tensor:
    """Softens each picture by a random amount, as shrinking a photo does."""
    soft = nn.functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    return torch.lerp(images, soft, 0.7 * torch.rand(len(images), 1, 1, 1))


def train(images: torch.Tensor, labels: torch.Tensor) -> Classifier:
    model = Classifier()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model.logits(blur(images[batch])), labels[batch]).backward()
            optimizer.step()
        schedule.step()
    return model.eval()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images = (1 - digits.images[:, None] / 16).astype(np.float32)
    seen, held_out, seen_labels, labels = train_test_split(
        images, digits.target, test_size=HELD_OUT, stratify=digits.target, random_state=0
    )
    model = train(torch.from_numpy(seen), torch.from_numpy(seen_labels))
    answers = model(torch.from_numpy(held_out)).argmax(1).numpy()
    print(f"{(answers == labels).sum()} of {len(labels)} held-out digits are right")

    torch.onnx.export(
        model,
        (torch.from_numpy(seen[:1]),),
        HERE / "model.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    np.savez_compressed(HERE / "calibration.npz", image=seen[:CALIBRATION])
    np.savez_compressed(HERE / "held_out.npz", image=held_out, labels=labels)
    (HERE / "labels.txt").write_text("".join(f"{name}\n" for name in NAMES))
    seven = Image.fromarray((held_out[labels == 7][0, 0] * 255).round().astype(np.uint8))
    seven.resize((128, 128), Image.Resampling.BICUBIC).save(HERE / "seven.png")


if __name__ == "__main__":
    main()
