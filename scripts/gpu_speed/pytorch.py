"""Trains a case with plain PyTorch layers in float. The variant is the mode of `torch.compile`.

The loss, the optimizer and the gradient clipping are those of garnet-edge. The events stay on the device, and matrix
products may use TF32, as they do under JAX.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from scripts.gpu_speed.cases import run_worker
from scripts.speed.cases import Layer, Shape, events_of

ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh}


class Dense(nn.Module):
    def __init__(self, channels: int, units: int, activation: str) -> None:
        super().__init__()
        self.output_map, self.activation = nn.Linear(channels, units), ACTIVATIONS[activation]

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.activation(self.output_map(x))


class GarNet(nn.Module):
    def __init__(self, channels: int, aggregators: int, features: int, units: int, activation: str) -> None:
        super().__init__()
        self.coordinate_map, self.feature_map = nn.Linear(channels, aggregators), nn.Linear(channels, features)
        self.output_map = nn.Linear(channels + 2 * aggregators * features, units)
        self.activation = ACTIVATIONS[activation]

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        weights = torch.exp(-self.coordinate_map(x).abs()) * mask[..., None]
        messages = weights[..., None] * self.feature_map(x)[..., None, :]
        mean = messages.sum(dim=1) / mask.sum(dim=1)[:, None, None]
        largest = messages.masked_fill(~mask[..., None, None], -torch.inf).amax(dim=1)
        returned = weights[..., None] * torch.cat([mean, largest], dim=-1)[:, None]
        return self.activation(self.output_map(torch.cat([x, returned.flatten(2)], dim=-1)))


class GravNet(nn.Module):
    def __init__(
        self, channels: int, neighbours: int, dimensions: int, features: int, units: int, activation: str
    ) -> None:
        super().__init__()
        self.coordinate_map, self.feature_map = nn.Linear(channels, dimensions), nn.Linear(channels, features)
        self.output_map = nn.Linear(channels + 2 * features, units)
        self.neighbours, self.activation = neighbours, ACTIVATIONS[activation]

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        points = self.coordinate_map(x)
        fixed = points.detach()
        excluded = ~mask[:, None] | torch.eye(x.shape[1], dtype=torch.bool, device=x.device)
        pairs = (fixed[:, :, None] - fixed[:, None]).square().sum(dim=-1).masked_fill(excluded, torch.inf)
        nearest, indices = pairs.topk(self.neighbours, largest=False, sorted=False)
        events = torch.arange(len(x), device=x.device)[:, None, None]
        distances = (points[:, :, None] - points[events, indices]).square().sum(dim=-1)
        messages = (torch.exp(-distances) * nearest.isfinite())[..., None] * self.feature_map(x)[events, indices]
        return self.activation(self.output_map(torch.cat([x, messages.mean(dim=2), messages.amax(dim=2)], dim=-1)))


class Pool(nn.Module):
    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return (x * mask[..., None]).mean(dim=1)


class Model(nn.Module):
    def __init__(self, channels: int, layers: list[Layer]) -> None:
        super().__init__()
        classes: dict[str, Any] = {"dense": Dense, "garnet": GarNet, "gravnet": GravNet}
        self.layers = nn.ModuleList()
        for layer in layers:
            options = {name: value for name, value in layer.items() if name != "type"}
            self.layers.append(Pool() if layer["type"] == "pool" else classes[layer["type"]](channels, **options))
            channels = layer.get("units", channels)
        self.head = nn.Linear(channels, 1)

    def forward(self, x: Tensor, counts: Tensor) -> Tensor:
        mask = torch.arange(x.shape[1], device=x.device) < counts[:, None]
        for layer in self.layers:
            x = layer(x, mask)
        return self.head(x)[:, 0]


def prepare_epoch(shape: Shape, variant: str) -> tuple[Callable[[], Any], int, str]:
    torch.set_float32_matmul_precision("high")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    hits, counts, targets = (torch.as_tensor(values, device=device) for values in events_of(shape))
    model = Model(hits.shape[2], shape.layers).to(device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    @torch.compile(mode=variant, fullgraph=True, dynamic=False)
    def compute_loss(hits: Tensor, counts: Tensor, targets: Tensor) -> Tensor:
        return (model(hits, counts) / targets - 1).square().mean()

    def run_epoch() -> float:
        for rows in torch.randperm(len(hits), device=device).split(shape.batch_size):
            optimizer.zero_grad()
            loss = compute_loss(hits[rows], counts[rows], targets[rows])
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        return loss.item()

    return run_epoch, len(hits), torch.cuda.get_device_name() if device == "cuda" else "CPU"


if __name__ == "__main__":
    run_worker(prepare_epoch)
