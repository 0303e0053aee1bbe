"""The rest of torch keeps its types. Each of these comes from one of torch's own .pyi files."""

from typing import assert_type

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import IterDataPipe
from torch.utils.data.datapipes.iter import IterableWrapper


def test_rest_of_torch() -> None:
    x = torch.zeros(1, 1, 1, 1)
    assert_type(x, Tensor)
    assert_type(torch.float32, torch.dtype)
    assert_type(x.abs(), Tensor)
    assert_type(F.conv2d(x, x), Tensor)
    assert_type(x.max(0).values, Tensor)
    assert_type(nn.Parameter(x), nn.Parameter)
    assert_type(nn.Linear(1, 1).weight.sum(), Tensor)
    assert_type(torch.cuda.is_available(), bool)
    assert_type(torch.device("cpu").type, str)
    pipe: IterDataPipe[int] = IterableWrapper([1])
    assert_type(next(iter(pipe)), int)


def unstubbed_neighbours() -> None:
    from torch.cuda.streams import Stream
    from torch.utils.data._utils import MP_STATUS_CHECK_INTERVAL
    from torch.utils.data.datapipes.dataframe.structures import DataChunkDF
    from torch.utils.hooks import RemovableHandle

    assert_type(torch.cuda.current_stream(), Stream)
    assert_type(MP_STATUS_CHECK_INTERVAL.hex(), str)
    assert_type(DataChunkDF([]).as_str(), str)
    assert_type(RemovableHandle({}).id, int)


def the_rest_of_torch_distributed(work: dist.Work) -> None:
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.elastic.utils.api import get_env_variable_or_raise

    assert_type(get_env_variable_or_raise("RANK"), str)
    assert_type(dist.init_device_mesh("cpu", (1,)), DeviceMesh)
    assert_type(dist.get_rank(dist.group.WORLD), int)
    assert_type(dist.is_initialized(), bool)
    assert_type(dist.distributed_c10d.get_world_size(), int)
    assert_type(dist.FileStore("path").get("key"), bytes)
    assert_type(work.is_completed(), bool)
    assert_type(torch.mps.Event().query(), bool)
    assert_type(torch.mps.profiler.is_capturing_metal(), bool)


def mistakes(x: Tensor) -> None:
    x.absolut()  # error
    F.conv2d(x, "weight")  # error
